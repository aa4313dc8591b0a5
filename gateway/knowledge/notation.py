"""Typography that carries meaning, in plain text: 10² must not become 102, nor a struck price a current one."""

import re

# Noncharacters, which Unicode keeps for a program's own use.
RAISED, LOWERED, STRUCK = ("\ufdd0", "\ufdd1"), ("\ufdd2", "\ufdd3"), ("\ufdd4", "\ufdd5")
"""Each is the mark that opens such a stretch and the one that closes it."""
_MARKS = "\ufdd0-\ufdd5"
_PLAIN_WHEN_RAISED = r"st|nd|rd|th|TM|[®™©°*†‡]*|\[.*\]"
_ROMAN = "m:1000 cm:900 d:500 cd:400 c:100 xc:90 l:50 xl:40 x:10 ix:9 v:5 iv:4 i:1"


def spelled_out(text: str) -> str:
    """Replaces the marks."""
    if not re.search(f"[{_MARKS}]", text):
        return text
    for (opening, closing), spell in ((LOWERED, _lowered), (RAISED, _raised), (STRUCK, _struck)):
        text = re.sub(f"{opening}([^{opening}{closing}]*){closing}", spell, text.replace(closing + opening, ""))
    return re.sub(f"[{_MARKS}]", "", text)


def numeral(number: int, kind: str) -> str:
    """`kind` is how the list writes its first item: a, A, i or I. Any other gives digits."""
    if kind not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    text = ""
    if kind in "aA":
        while number:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    else:
        for sign, value in (pair.split(":") for pair in _ROMAN.split()):
            times, number = divmod(number, int(value))
            text += sign * times
    return text.upper() if kind.isupper() else text


def _raised(found: re.Match[str]) -> str:
    return found[1] if re.fullmatch(_PLAIN_WHEN_RAISED, found[1].strip()) else _after("^", found)


def _lowered(found: re.Match[str]) -> str:
    """H2O is how people write it and search for it, so only a digit before it needs setting apart."""
    follows_digit = found.string[found.start() - 1 : found.start()].isdigit()
    return _after("_", found) if follows_digit and found[1].strip() else found[1]


def _after(sign: str, found: re.Match[str]) -> str:
    text, runs_on = found[1].strip(), found.string[found.end() : found.end() + 1].isdigit()
    bare = re.fullmatch(r"[-−+]?\w+", text) and not runs_on
    return sign + (text if bare else f"({text})") + " " * found[1][-1].isspace()


def _struck(found: re.Match[str]) -> str:
    return f"[struck out: {found[1].strip()}]" + " " * found[1][-1].isspace() if found[1].strip() else found[1]
