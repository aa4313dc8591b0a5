"""The text that `why` looks for. It is never a pattern, and is found however it would ordinarily be typed.

Case, full-width forms, the kinds of quote, dash and space, and spaces beside Chinese characters make no difference.
"""

import json
import re
import string
import unicodedata
from collections.abc import Iterable

from sqlalchemy import ColumnElement, LargeBinary, cast, false, func, or_

from gateway.core.errors import OperatorError
from policies.dialects.dialect import Content

LONGEST = 500
_AROUND = 50
_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_ALIKE = {"'": "\u2018\u2019\u02bc", '"': "\u201c\u201d\u201e", "-": "\u2010\u2011\u2013\u2014\u2212", ".": "\u3002"}
_PLAIN = {wide: code for code, wide in _WIDE.items()} | {ord(c): ord(to) for to, some in _ALIKE.items() for c in some}
_FIRST_BYTE_OF_WIDE = b"\xef"
_GAP = ""
"""Among a text's characters, a place where there may be a space or none."""
_ENOUGH_TO_SIFT_BY = 4


class Needle:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        if not 0 < len(self.text) <= LONGEST:
            raise OperatorError(f"Give the text to look for, of 1 to {LONGEST} characters, such as an order number.")
        self._plain = self.text.translate(_PLAIN)
        # Tools write JSON, in which 张 may be \u5f20.
        spellings = ("".join(_regex(c, in_json=in_json) for c in _spaced(self._plain)) for in_json in (False, True))
        self.pattern = re.compile("|".join(dict.fromkeys(spellings)))

    def is_in(self, text: str) -> bool:
        return self.pattern.search(text) is not None

    def is_in_message(self, content: Content) -> bool:
        return self.is_in(readable(content))

    def excerpt(self, text: str) -> str:
        start, end = found.span() if (found := self.pattern.search(text)) else (0, min(len(text), _AROUND))
        # An escape takes up to twelve characters to write one.
        reach = 12 * (_AROUND + 2)
        before, after = _unescaped(text[max(0, start - reach) : start]), _unescaped(text[end : end + reach])
        quoted = before[-_AROUND:] + _unescaped(text[start:end]) + after[:_AROUND]
        return "…" * (len(before) > _AROUND) + " ".join(quoted.split()) + "…" * (len(after) > _AROUND)

    def may_be_in(self, column: ColumnElement[str], *, sqlite: bool) -> ColumnElement[bool]:
        """True of the rows that hold the text, as it is or inside JSON, and of a few that do not."""
        return self.may_be_usual_in(column, sqlite=sqlite) | self.may_be_wide_in(column, sqlite=sqlite)

    def may_be_usual_in(self, column: ColumnElement[str], *, sqlite: bool) -> ColumnElement[bool]:
        """With its letters and digits in plain width, or as they were typed."""
        # SQLite's LIKE ignores case by itself, and its ILIKE would first copy every row.
        like = column.like if sqlite else column.ilike
        return or_(*(like(pattern, escape="!") for pattern in self._usual_patterns()))

    def may_be_wide_in(self, column: ColumnElement[str], *, sqlite: bool) -> ColumnElement[bool]:
        wide = or_(false(), *map(column.like, self._wide_patterns()))
        # One look for a byte spares most rows several comparisons.
        return (func.instr(cast(column, LargeBinary), _FIRST_BYTE_OF_WIDE) > 0) & wide if sqlite else wide

    def _usual_patterns(self) -> Iterable[str]:
        """LIKE knows the case of A to Z alone. Other letters are skipped if the rest will do, or else spelt out."""
        plain = self._plain
        cased = {c for c in plain if not c.isascii() and c.lower() != c.upper()}
        if not any(map(str.isalnum, plain)):
            forms, skipped = [self.text, plain], set[str]()
        elif not cased or sum(c.isalnum() and c not in cased for c in plain) >= _ENOUGH_TO_SIFT_BY:
            forms, skipped = [plain, self.text], cased | set(string.punctuation)
        else:
            forms = [plain, self.text, plain.lower(), plain.upper(), plain.title(), plain.capitalize()]
            skipped = set(string.punctuation)
        written = (
            "".join(_like(c, skipped, in_json=in_json) for c in _spaced(form))
            for form in forms
            for in_json in (False, True)
        )
        return dict.fromkeys(re.sub("(?<!!)%+", "%", f"%{pattern}%") for pattern in written)

    def _wide_patterns(self) -> Iterable[str]:
        """The text's digits in full width, or else its longest word."""
        if digits := re.findall("[0-9]+", self._plain):
            return ["%".join(["", *(run.translate(_WIDE) for run in digits), ""])]
        word = max(re.findall("[A-Za-z]+", self._plain), key=len, default="")
        return dict.fromkeys(f"%{w.translate(_WIDE)}%" for w in (word, word.lower(), word.upper(), word.title()) if w)


def readable(content: Content) -> str:
    """A message's text with its tool calls."""
    return "\n".join([content.text, *(f"{call.name}({call.arguments})" for call in content.calls), *content.outputs])


def _unescaped(text: str) -> str:
    return re.sub(r"(?:\\u(?!00[0-9])[0-9a-fA-F]{4})+", lambda found: json.loads(f'"{found[0]}"'), text)


def _spaced(text: str) -> list[str]:
    """Its characters, with a gap for each space beside a Chinese one, and wherever those meet another script."""
    chinese, found = [unicodedata.east_asian_width(c) == "W" for c in text], [text[0]]
    for n, c in enumerate(text[1:], 1):
        if c == " ":
            found.append(_GAP if chinese[n - 1] or chinese[n + 1] else c)
        else:
            found += [_GAP, c] if text[n - 1] != " " and chinese[n - 1] != chinese[n] else [c]
    return found


def _regex(c: str, *, in_json: bool) -> str:
    if c in (" ", _GAP):
        return r"\s++" if c else r"\s*+"
    if c == "\\":
        return re.escape(c * (1 + in_json))
    alike = (c, c.translate(_WIDE), *_ALIKE.get(c, ""))
    cases = dict.fromkeys(case for one in alike for case in (one, one.lower(), one.upper()) if len(case) == 1)
    escapes = [re.escape(written[1:]) for case in cases if (written := json.dumps(case)[1:-1]) != case]
    # One of them, or a backslash and the rest of its escape. A pattern that begins with a set is searched for quickly.
    return rf"[{re.escape(''.join(cases))}\\](?:(?<!\\)|(?<=\\)(?:{'|'.join(escapes)}))"


def _like(c: str, skipped: set[str], *, in_json: bool) -> str:
    if c in (" ", _GAP, '"', "\\") or c < " " or "\ud800" <= c <= "\udfff":
        return "%"
    if c in skipped:
        return "_" if c.isascii() and c != "'" else "%"
    if in_json and not c.isascii():
        return json.dumps(c)[1:-1].replace("\\", "%")
    return f"!{c}" if c in "%_!" else c
