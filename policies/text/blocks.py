"""The delimited blocks in which layers' text reaches the model. No text within one can close it or open another."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from policies.text.tokens import Count

_QUARTER_HOUR = 900
"""Every time zone differs from UTC by a multiple of this many seconds."""


class Block(Struct, frozen=True):
    tag: str
    lead: str = ""
    """The line that tells the model how to take what is inside."""


class Wording(Struct, frozen=True, dict=True, eq=False):
    """How one policy frames its blocks."""

    tags: tuple[str, ...] = ()
    """Those of every block that a request may hold."""
    sentences: Mapping[str, str] = {}
    """What the policy has written in place of the usual leads and sentences."""
    timezone: str = "UTC"

    def opening(self, block: Block, *, is_first: bool = True) -> str:
        """Only a layer's first block has its lead."""
        lead = self.sentences.get(block.tag, block.lead).strip() if is_first else ""
        return f"<{block.tag}>\n{lead}\n" if lead else f"<{block.tag}>\n"

    def closing(self, block: Block) -> str:
        return f"</{block.tag}>\n\n"

    def frame_tokens(self, block: Block, count: Count, *, is_first: bool = True) -> int:
        return _frame_tokens(self.opening(block, is_first=is_first), self.closing(block), count)

    def escaped(self, text: str) -> str:
        return self._our_tags.sub("&lt;", text) if "<" in text and self.tags else text

    def sentence(self, name: str, usual: str, **values: object) -> str:
        written = self.sentences.get(name, usual)
        for field, value in values.items():
            written = written.replace(f"{{{field}}}", str(value))
        return written

    def day(self, timestamp: float) -> str:
        return _day(int(timestamp // _QUARTER_HOUR), self.timezone)

    @cached_property
    def _our_tags(self) -> re.Pattern[str]:
        return re.compile(r"<(?=\s*+/?\s*+(?:" + "|".join(map(re.escape, self.tags)) + r")\s*+>)", re.IGNORECASE)


def heading_line(heading: str) -> str:
    return f"[{heading}]"


@lru_cache(maxsize=256)
def _frame_tokens(opening: str, closing: str, count: Count) -> int:
    return count(opening) + count(closing) + 1


@lru_cache(maxsize=1024)
def _day(quarter: int, timezone: str) -> str:
    return datetime.fromtimestamp(quarter * _QUARTER_HOUR, ZoneInfo(timezone)).date().isoformat()
