"""Checks a model's changes against the messages that it was shown. Nothing here depends on the language.

Each change must quote its source. A new note may hold no number or id that the source lacks.
"""

import re
import unicodedata
from collections.abc import Sequence

from msgspec.structs import replace

from policies.summary.facts import blank_entry
from policies.summary.reply import Change
from policies.summary.speech import is_within, own_spans
from policies.text.passages import Span, sentences
from policies.thread.checkpoint import Entry
from policies.thread.messages import Message

_LONGEST_NOTE, _LONGEST_QUOTE = 400, 400
_SENTENCE = 160
_SHORTEST_QUOTE = 6
"""In bytes, which is two Chinese characters. Only a quotation of a whole message may be shorter."""
_ENDS = 50_000
_ALIKE = ("'‘’`´", '"“”„«»「」', "-‐‑–—−", ",，、", ".。", ":：", ";；", "?？", "!！", "(（", ")）")
_SKIPPED = r"(?:[\s*`]|\\[nrt]|\\(?=[\"'/]))*+"
"""What a model leaves out when it copies: white space, Markdown's emphasis, and the escapes of JSON."""


def source_of(change: Change, run: Sequence[Message]) -> Entry | None:
    """A quotation of the words that the change cites, widened to their sentence, or None if nobody said them.

    Models often get a message's number wrong, so the other messages are tried after the one that is named.
    """
    cited = change.quote.removeprefix("...").removesuffix("...").strip("… ")[:_LONGEST_QUOTE]
    if not (letters := re.sub(_SKIPPED, "", cited)):
        return None
    pattern = re.compile(_SKIPPED.join(map(_any_form, letters)), re.IGNORECASE)
    for message in sorted(run, key=lambda message: message.position + 1 != change.source):
        text = message.full_text
        found = pattern.search(text, 0, _ENDS) or pattern.search(text, max(len(text) - _ENDS, _ENDS // 2))
        if found and (len(letters.encode(errors="replace")) >= _SHORTEST_QUOTE or len(text) <= len(cited) + 2):
            source = replace(blank_entry(message), by="model", quote=text[slice(*_sentence(text, *found.span()))])
            pasted = message.role == "user" and not is_within(own_spans(text), *found.span())
            return replace(source, speaker="document") if pasted else source
    return None


def is_supported(note: str, nearby: str, known: str) -> bool:
    """Each number in the note must be in `nearby`. An id, which has letters too, may instead be in `known`."""
    if not 0 < len(note) <= _LONGEST_NOTE:
        return False
    missing = figures(note) - figures(nearby, parts=True)
    return not missing or (all(re.search("[a-z]", id) for id in missing) and missing <= figures(known, parts=True))


def figures(text: str, *, parts: bool = False) -> set[str]:
    """Numbers, ids and e-mail addresses, whatever their case and thousands separators.

    With `parts`, also what they are made of, so that "50mg" gives "50" and "2026-03-05" gives "5".
    """
    text = unicodedata.normalize("NFKC", text.replace("，", ";")).lower().replace("\\n", " ")
    text = re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.digit(digit[0])), text)
    found = set()
    for token in re.findall(r"(?:[a-z0-9]++(?:[-_./:@+]|(?<=\d)[, ](?=\d{3}(?!\d))|(?<=\d),(?=\d)))*[a-z0-9]++", text):
        if not re.search("[0-9@]", token):
            continue
        if "@" in token:
            found.add(token)
            continue
        # A path, a date or a range is checked piece by piece, since a note may name less of it.
        for piece in re.split("[-_/:+]", token) + (re.split("[-_/:+., ]", token) if parts else []):
            if number := re.fullmatch(r"(\d[\d., ]*?)(?:[.,]00?)?([a-z]{0,3})", piece):
                found.add(re.sub(r"[., ](?=\d{3}(?!\d))", "", number[1]).replace(",", ".").lstrip("0") or "0")
            elif re.search("[0-9]", piece):
                found.update([piece, *re.findall("[1-9][0-9]*", piece)] if parts else [piece])
    return found


def _any_form(character: str) -> str:
    alike = next((group for group in _ALIKE if character in group), None)
    return f"[{re.escape(alike)}]" if alike else re.escape(character)


def _sentence(text: str, start: int, end: int) -> Span:
    """A quotation that stops short of a "not" would mislead, so it is widened to its sentence, or by a few words."""
    low = max(0, start - 2 * _SENTENCE)
    spans = [(low + first, low + last) for first, last in sentences(text[low : end + 2 * _SENTENCE])]
    first = max((first for first, _ in spans if first <= start), default=start)
    last = min((last for _, last in spans if last >= end), default=end)
    if last - first <= max(_SENTENCE, end - start + 40):
        return first, last
    margin = 30 if text[start:end].isascii() else 15
    left, right = max(first, start - margin), min(last, end + margin)
    left = left if left == first else text.find(" ", left, start) + 1 or left
    return left, right if right == last else max(text.rfind(" ", end, right), 0) or right
