"""The text that `why` looks for. It is never a pattern; only the case of A to Z and the kind of space are ignored."""

import json
import re

from sqlalchemy import ColumnElement, or_

from gateway.failure import Failure
from policies.jsontext import Json
from policies.messages import calls_of, text_of

LONGEST = 500
_AROUND = 50
_ESCAPED_IN_JSON = r'[\s"\\\x00-\x1f\ud800-\udfff]+'


class Needle:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        if not 0 < len(self.text) <= LONGEST:
            raise Failure(f"Give the text to look for, of 1 to {LONGEST} characters, such as an order number.")
        # Tools write JSON, in which 张 may be \u5f20.
        written = (json.dumps(self.text, ensure_ascii=ascii)[1:-1] for ascii in (False, True))
        self._spellings = list(dict.fromkeys([self.text, *written]))
        either = "|".join(r"(?u:\s++)".join(map(re.escape, spelling.split())) for spelling in self._spellings)
        self.pattern = re.compile(either, re.IGNORECASE | re.ASCII)

    def is_in(self, text: str) -> bool:
        return self.pattern.search(text) is not None

    def is_in_message(self, raw: Json) -> bool:
        return self.is_in(readable(raw))

    def excerpt(self, text: str) -> str:
        found = self.pattern.search(text)
        start, end = (max(0, found.start() - _AROUND), found.end() + _AROUND) if found else (0, 2 * _AROUND)
        return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))

    def may_be_in(self, column: ColumnElement[str], *, sqlite: bool) -> ColumnElement[bool]:
        """True of every row that holds the text, as it is or inside JSON, and of a few that do not."""
        pieces = (re.split(_ESCAPED_IN_JSON, re.sub("[%_!]", r"!\g<0>", spelling)) for spelling in self._spellings)
        patterns = dict.fromkeys("%".join(["", *filter(None, parts), ""]) for parts in pieces)
        # SQLite's LIKE ignores case by itself, and its ILIKE would first copy every row.
        like = column.like if sqlite else column.ilike
        return or_(*(like(pattern, escape="!") for pattern in patterns))


def readable(raw: Json) -> str:
    """A message's text with its tool calls."""
    return "\n".join([text_of(raw), *(f"{call.name}({call.arguments})" for call in calls_of(raw))])
