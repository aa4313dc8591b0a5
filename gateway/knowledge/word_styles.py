"""What a Word file gives only as rules: the level of a heading, and the number before a step, clause or heading."""

import re
from typing import Any

from msgspec import Struct

from gateway.knowledge.notation import numeral

_KINDS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_DEEPEST_STYLE = 20
_BODY_TEXT = 9


def qn(name: str) -> str:
    return f"{{http://schemas.openxmlformats.org/wordprocessingml/2006/main}}{name}"


class _Level(Struct, frozen=True):
    start: int
    format: str
    text: str


class Styles:
    """Must be shown the paragraphs in reading order."""

    def __init__(self, styles: Any, numbering: Any) -> None:
        self._styles = {style.get(qn("styleId")): style for style in styles.findall(qn("style"))}
        self._lists: dict[str, tuple[str, dict[int, _Level]]] = {}
        self._restarts: dict[str, dict[int, int]] = {}
        self._counts: dict[str, dict[int, int]] = {}
        self._read(numbering)

    def level(self, paragraph: Any) -> int:
        """0 for body text. Level 1 is left for the title."""
        if outline := self._setting(paragraph, "outlineLvl"):
            return 0 if int(outline) >= _BODY_TEXT else int(outline) + 2
        style = self._styles.get(_value(paragraph, "pPr", "pStyle"))
        return int(style is not None and _value(style, "name").lower() == "title")

    def label(self, paragraph: Any) -> str:
        """With a space after it; empty for a bullet or a plain paragraph."""
        name, depth = self._setting(paragraph, "numPr", "numId"), int(self._setting(paragraph, "numPr", "ilvl") or 0)
        shared, levels = self._lists.get(name, ("", {}))
        if (level := levels.get(depth)) is None:
            return ""
        counts = {above: n for above, n in self._counts.get(shared, {}).items() if above <= depth}
        counts[depth] = self._restarts[name].pop(depth, counts.get(depth, level.start - 1) + 1)
        self._counts[shared] = counts

        def number(found: re.Match[str]) -> str:
            named = levels.get(at := int(found[1]) - 1, level)
            return numeral(counts.get(at, named.start), _KINDS.get(named.format, ""))

        return "" if level.format in ("bullet", "none") else re.sub("%([1-9])", number, level.text) + " "

    def _read(self, numbering: Any) -> None:
        abstract = {one.get(qn("abstractNumId")): _levels(one) for one in numbering.findall(qn("abstractNum"))}
        for one in numbering.findall(qn("num")):
            name, shared = one.get(qn("numId")), _value(one, "abstractNumId")
            self._lists[name] = shared, abstract.get(shared, {}) | _levels(one)
            self._restarts[name] = {
                int(override.get(qn("ilvl"), 0)): int(start)
                for override in one.findall(qn("lvlOverride"))
                if (start := _value(override, "startOverride"))
            }

    def _setting(self, paragraph: Any, *path: str) -> str:
        """The paragraph's own, or else its style's."""
        holder = paragraph
        for _ in range(_DEEPEST_STYLE):
            if holder is None:
                break
            if value := _value(holder, "pPr", *path):
                return value
            holder = self._styles.get(_value(holder, "pPr", "pStyle") or _value(holder, "basedOn"))
        return ""


def _levels(element: Any) -> dict[int, _Level]:
    return {
        int(level.get(qn("ilvl"), 0)): _Level(
            int(_value(level, "start") or 0), _value(level, "numFmt"), _value(level, "lvlText")[:100]
        )
        for level in element.iter(qn("lvl"))
    }


def _value(element: Any, *path: str) -> str:
    found = element.find("/".join(qn(tag) for tag in path))
    return "" if found is None else str(found.get(qn("val"), ""))
