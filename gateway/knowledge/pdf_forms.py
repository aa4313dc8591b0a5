"""What was typed or ticked in a PDF form. The file keeps it apart from the page's text, so it is put by its label."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypdf.generic import create_string_object, is_null_or_none
from pypdfium2 import raw

from gateway.knowledge.pdf_words import Piece, as_shown, lines_of, phrases

_UNSEEN = 1 << 1 | 1 << 5
_PASSWORD_OR_PUSH_BUTTON = 1 << 13 | 1 << 16
_TICKED, _EMPTY = "☒", "☐"
_FARTHEST_LABEL = 30
"""In points, for a label above or below its field."""


class Field(NamedTuple):
    name: str
    value: Piece


def has_fields(page: Any) -> bool:
    kinds = set()
    for n in range(raw.FPDFPage_GetAnnotCount(page)):
        kinds.add(raw.FPDFAnnot_GetSubtype(annotation := raw.FPDFPage_GetAnnot(page, n)))
        raw.FPDFPage_CloseAnnot(annotation)
    return bool(kinds & {raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT})


def fields_on(page: Any, annotations: Any) -> Iterator[Field]:
    """`page` is PDFium's, and `annotations` are pypdf's."""
    for annotation in (one.get_object() for one in annotations):
        if isinstance(annotation, dict) and (text := " ".join(_value(annotation).split())):
            a, b, c, d = (float(edge.get_object()) for edge in annotation["/Rect"])
            box = as_shown((min(a, c), min(b, d), max(a, c), max(b, d)), page.get_bbox(), page.get_rotation())
            name = _inherited(annotation, "/TU") or _inherited(annotation, "/T") or ""
            yield Field(str(name), Piece(text, 0, *box))


def _value(annotation: Any) -> str:
    if (_inherited(annotation, "/F") or 0) & _UNSEEN or (_inherited(annotation, "/Ff") or 0) & _PASSWORD_OR_PUSH_BUTTON:
        return ""
    # A form that has no fields is filled in with text boxes.
    if annotation.get("/Subtype") == "/FreeText":
        return str(_inherited(annotation, "/Contents") or "")
    kind, value = _inherited(annotation, "/FT"), _inherited(annotation, "/V")
    if kind == "/Btn":
        return _EMPTY if (_inherited(annotation, "/AS") or value or "/Off") == "/Off" else _TICKED
    if kind not in ("/Tx", "/Ch") or value is None:
        return ""
    if hasattr(value, "get_data"):
        return str(create_string_object(value.get_data()))
    # A list may save a code, such as "DE", and show a name.
    options = (option.get_object() for option in _inherited(annotation, "/Opt") or ())
    names = {option[0]: option[1] for option in options if isinstance(option, list)}
    return ", ".join(str(names.get(one, one)) for one in (value if isinstance(value, list) else [value]))


def _inherited(annotation: Any, key: str) -> Any:
    value = annotation.get_inherited(key)
    return None if is_null_or_none(value) else value.get_object()


def filled_in(text: str, words: list[Piece], fields: list[Field]) -> tuple[str, list[Piece]]:
    """The page's text and words, with each value among them. One that has no label follows the text, by its name."""
    labels = [phrase for line in lines_of(words) for phrase in phrases(line)]
    values: defaultdict[int, list[Piece]] = defaultdict(list)
    unlabelled = ""
    for name, value in sorted(fields, key=lambda field: (round(field.value.top), field.value.left)):
        if (place := _place(value, words, labels)) is not None:
            values[place].append(value)
        else:
            unlabelled += f"\n{name}: {value.text}" if name else f"\n{value.text}"
    inserted = [(place, 0, value) for place, listed in values.items() for value in listed]
    filled, moved, done = "", [], 0
    for place, is_word, piece in sorted([*inserted, *((w.start, 1, w) for w in words)], key=lambda one: one[:2]):
        filled += text[done:place]
        filled += " " * bool(filled[-1:].strip())
        moved.append(piece._replace(start=len(filled)))
        filled += piece.text
        done = place + is_word * len(piece.text)
    return filled + text[done:] + unlabelled, moved


def _place(value: Piece, words: list[Piece], labels: list[list[Piece]]) -> int | None:
    """Where a value belongs in the text: by the label on its line, or else by the nearest above or below it."""
    beside = [word for word in words if value.top <= (word.top + word.bottom) / 2 <= value.bottom]
    left = max((word for word in beside if word.left < value.left), key=lambda word: word.right, default=None)
    right = min((word for word in beside if word.left >= value.left), key=lambda word: word.left, default=None)
    if right and value.text in (_TICKED, _EMPTY) and (not left or right.left - value.right <= value.left - left.right):
        return right.start
    if left:
        return left.start + len(left.text)

    def distance(label: list[Piece]) -> float:
        return max(value.top - label[0].bottom, label[0].top - value.bottom)

    across = [label for label in labels if label[0].left < value.right and value.left < label[-1].right]
    if across and distance(nearest := min(across, key=distance)) < _FARTHEST_LABEL:
        return max(word.start + len(word.text) for word in nearest)
    return right.start if right else None
