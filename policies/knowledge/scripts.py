"""Which script a text is written in: enough to tell that a question's words cannot be in the documents."""

import unicodedata
from collections import Counter

_SAMPLE = 200
_LEAST_SHARE = 0.2
_NAMES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}
_LETTERS_A_SIGN = 3
"""A sign of those scripts says as much as several letters do."""


def script_of(character: str) -> str:
    name = "LATIN" if character.isascii() else unicodedata.name(character, "").partition(" ")[0]
    return _NAMES.get(name) or name.capitalize()


def scripts_in(text: str) -> list[str]:
    """Those that make up a good part of it, the largest first."""
    shares: Counter[str] = Counter()
    for character, count in Counter(text[:: len(text) // _SAMPLE + 1]).items():
        if character.isalpha():
            script = script_of(character)
            shares[script] += count * (_LETTERS_A_SIGN if script in _NAMES.values() else 1)
    return [script for script, share in shares.most_common() if share >= _LEAST_SHARE * shares.total()]
