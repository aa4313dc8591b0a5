"""The paths, ids and symbols in a text, word for word. The work for one text is bounded, however long it is."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from policies.text.tokens import Count

Names = Mapping[str, float]
"""Each name with how likely it is to be needed again, up to about 1, in order of first appearance."""

PATH, ID, SYMBOL, MINOR = 1.0, 1.0, 0.5, 0.2

_LONGEST = 200
_SCANNED = 120_000
_WINDOWS = 12
_VALUES = 4000

_URL, _WINDOWS_PATH = r"[a-z]{2,8}://[!#-&*+\--;=?-Z_a-z~]+", r"[A-Z]:\\[\w.\\-]+"
# Escaped line breaks and closing tags are matched only so that they do not become part of a name.
_RUN = re.compile(rf"\\[nrt]|</?\w{{1,40}}>|({_URL}|{_WINDOWS_PATH}|[\w./@~-]{{3,}})")
_ASCII_RUN = re.compile(r"[\w./@~-]{3,}", re.ASCII)
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_FILE = re.compile(r"\w\.[a-z][a-z0-9]{0,4}$")
_QUANTITY = re.compile(
    r"\d{1,4}|\d+\.\d+[a-zA-Z]{0,3}(?:/[a-z]{1,2})?|\d{1,4}-?(?:[a-z]{1,7}|[KMGT]i?B?)|\d{1,3}[-/]\d{1,3}"
)
_ONE_WORD = re.compile(r"[\w#+./:=@~-]{1,80}")
_CODE = re.compile(r"[A-Z]{3,10}")
_HUMP = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_ID_KEY = re.compile(r"(?:^|[_ -])(?i:id|uuid|key|code|ref|sku|sha|slug|number|no|name|path)s?$|[a-z]I[dD]s?$|[号码]$")
_LABELLED_ID = re.compile(
    r"(?i)\b((?:[a-z]{2,12}[ _]?)?p?id)"
    r"(?:[\"']?: ?[\"']?(?=[\w-]{6})|[\"':= #]{1,4}(?=[\w-]*\d))([\w-]{1,40})(?![\w(.-]\w)",
    re.ASCII,
)
_ENDS = 400


def labelled_ids(text: str) -> list[str]:
    """The first ids that have a label at either end of a text, as the handle of a process or a sub-agent has."""
    ends = text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"
    found = (
        f"{label} {id}" for label, id in _LABELLED_ID.findall(ends) if is_id_key(label) or label.lower().endswith("pid")
    )
    return list(dict.fromkeys(found))[:2]


def names_in(text: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for run, times in Counter(_RUN.findall(_COLOUR.sub(" ", _sample(text)))).items():
        if run.isalpha() and run.islower():
            continue  # Most of any text is plain words.
        # Chinese has no spaces to end a name, so it counts as part of one only inside a file's path.
        whole = run.isascii() or (run.startswith(("/", "./", "~/")) and _FILE.search(run))
        for piece in (run,) if whole else _ASCII_RUN.findall(run):
            name = piece.rstrip("./-~:;?!").lstrip("-@")
            name = name.lstrip(".") if name.startswith("...") else name
            if len(name) <= _LONGEST and (weight := _weight(name)):
                found[name] = weight * (1.5 - 0.5 / times)
    return found


def names_in_json(value: Any) -> dict[str, float]:
    """Field names count for little. A field's name can show that a plain word or a small number is an id."""
    found: dict[str, float] = {}
    left = _SCANNED
    for key, leaf in islice(_leaves("", value), _VALUES):
        if key not in found and _ONE_WORD.fullmatch(key) and (weight := _weight(key)):
            found[key] = weight if weight > SYMBOL else MINOR
        if not isinstance(leaf, str | int) or isinstance(leaf, bool) or not (text := str(leaf)):
            continue
        if is_id_key(key) and _ONE_WORD.fullmatch(key) and _ONE_WORD.fullmatch(text):
            found[f"{key}={text}" if len(text) < 5 and text.isdigit() else text] = ID
        elif _CODE.fullmatch(text):
            found[text] = ID if len(text) > 4 else SYMBOL
        elif left > 0:
            found.update(names_in(text))
            left -= len(text)
    return found


def is_id_key(key: str) -> bool:
    return bool(_ID_KEY.search(key[-40:]))


def words_in(text: str) -> set[str]:
    """The words of prose and the parts of names alike, so that `parse_header` is near "the header parser"."""
    return {word.lower() for word in _WORD.findall(_sample(text))}


def best_first(names: Names, topic: frozenset[str] = frozenset()) -> list[str]:
    """By worth for the space that a name takes. Words of `topic` count for more the fewer names share them."""
    shared = {name: words_in(name) & topic for name in names} if topic else {}
    spread = Counter(word for words in shared.values() for word in words)

    def worth(name: str) -> float:
        nearness = sum(spread[word] ** -0.5 for word in sorted(shared.get(name, ())))
        return float(names[name] * (1 + 4 * nearness) / (len(name) + 12) ** 0.5)

    return sorted(names, key=worth, reverse=True)


def pick(ranked: Iterable[str], room: int, count: Count) -> list[str]:
    """The first names that fit in `room` with a space before each."""
    picked = []
    for name in ranked:
        if (size := count(" " + name)) <= room:
            picked.append(name)
            room -= size
        elif room < 8:
            break
    return picked


def _weight(name: str) -> float:
    if len(name) < 3 or _QUANTITY.fullmatch(name) or not any(map(str.isalnum, name)):
        return 0
    digits = any(map(str.isdigit, name))
    if "/" in name or "\\" in name:
        is_path = digits or name[0] in "/.~" or "_" in name or "\\" in name or name.count("/") > 1 or _FILE.search(name)
        return PATH if is_path else 0
    if digits or "@" in name:
        return ID
    if "_" in name or _HUMP.search(name) or ("." in name and len(name) > 4):
        return SYMBOL
    return MINOR if name.isupper() and 5 <= len(name) <= 8 else 0


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Every value, containers too, with the name of the field that holds it."""
    yield key, value
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _leaves(name, child)
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(key, child)


def _sample(text: str) -> str:
    """All of a text, or evenly spaced stretches of a very long one, without the words that their edges split."""
    if len(text) <= _SCANNED:
        return text
    width = _SCANNED // _WINDOWS
    stretches = []
    for n in range(_WINDOWS):
        start = (len(text) - width) * n // (_WINDOWS - 1)
        words = re.split(r"[\s,\"]+", text[start : start + width])
        stretches += words[n > 0 : None if n == _WINDOWS - 1 else -1]
    return " ".join(stretches)
