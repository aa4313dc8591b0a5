"""Why the gateway did something: a code and its values, which are put into words only when they are shown."""

from collections.abc import Mapping
from string import Formatter
from typing import Any, Union

from msgspec import Struct

from policies.text.english import ENGLISH


class Reason(Struct, frozen=True, array_like=True):
    code: str
    values: tuple[Union["Reason", str, int, float], ...] = ()

    def __str__(self) -> str:
        return in_words(self)


Explanation = Reason | str
"""A string is shown as it is: a provider's error, or a sentence that store format 0001 recorded. Empty means none."""


def because(code: str, *values: Explanation | float) -> Reason:
    return Reason(code, values)


def in_words(explanation: Explanation, language: Mapping[str, str] = ENGLISH) -> str:
    if isinstance(explanation, str):
        return explanation
    values = (in_words(value, language) if isinstance(value, Reason) else value for value in explanation.values)
    # A newer version that shares the store may have recorded a code that this one lacks.
    return _Wording().format(language.get(explanation.code, explanation.code), *values)


def in_pieces(explanation: Explanation, language: Mapping[str, str]) -> list[str]:
    """Prose and code by turns. Only the wording's own backticks mark code, and not those of a text that it quotes."""
    mark = "\ufdd0"
    return in_words(explanation, {code: words.replace("`", mark) for code, words in language.items()}).split(mark)


def involves(explanation: object, *codes: str) -> bool:
    """Whether the reason, or one within it, has one of these codes."""
    if not isinstance(explanation, Reason):
        return False
    return explanation.code in codes or any(involves(value, *codes) for value in explanation.values)


class _Wording(Formatter):
    """`{0:#turn}` counts a noun, as in "2 turns". `{0:^}` begins with a capital."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return f"{value:,} {format_spec[1:]}{'s' * (value != 1)}"
        return f"{value[:1].upper()}{value[1:]}" if format_spec == "^" else format(value, format_spec)
