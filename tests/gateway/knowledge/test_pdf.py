"""A PDF's columns, forms and right-to-left words read as they do on the page."""

import io

import pypdf
import pytest
from fpdf import FPDF
from pypdf.annotations import FreeText
from pypdf.generic import (
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    RectangleObject,
    TextStringObject,
)

from tests.gateway.knowledge.test_what_is_seen import text_of

COVERED, EXCLUDED = ["Covered", "Fire", "Theft", "Storms"], ["Not covered", "Floods", "War", "Wear", "Pests"]


def page(texts):
    """Each is (x, y, text), in points from the top left, and they are written in this order."""
    made = FPDF(unit="pt", format=(600, 800))
    made.set_font("helvetica", size=10)
    made.add_page()
    for placed in texts:
        made.text(*placed)
    return bytes(made.output())


def columns(*listed, bullet="", by_row=False):
    texts = []
    for at, column in enumerate(listed):
        for n, text in enumerate(column):
            x, y = 40 + 130 * at, 100 + 14 * n
            texts += [(x, y, bullet), (x + 18, y, text)] if bullet and n else [(x, y, text)]
    return page(sorted(texts, key=lambda placed: placed[1]) if by_row else texts)


@pytest.mark.parametrize(("bullet", "by_row"), [("", False), ("-", False), ("o", True), ("1.", True)])
@pytest.mark.parametrize("count", [2, 3])
def test_lists_side_by_side_are_read_one_after_the_other(bullet, by_row, count):
    listed = [COVERED, EXCLUDED, ["Optional", "Glass", "Keys", "Bikes"]][:count]
    lines = text_of("a.pdf", columns(*listed, bullet=bullet, by_row=by_row)).split("\n")
    assert [line.removeprefix(bullet).strip() for line in lines if line] == [text for one in listed for text in one]


def test_two_columns_that_were_written_row_by_row_keep_their_headings():
    text = text_of("a.pdf", columns(COVERED, EXCLUDED, by_row=True))
    assert text.startswith("| Covered | Not covered |\n| Fire | Floods |") and text.endswith("|  | Pests |")


def test_figures_that_were_written_column_by_column_stay_in_their_rows():
    assert "| Theft | 20 |" in text_of("a.pdf", columns(COVERED, ["Limit", "10", "20", "30"]))


def test_values_that_were_printed_onto_a_form_follow_their_labels():
    assert text_of("a.pdf", columns(["Town:", "Goods:"], ["Leeds", "Lamps"])) == "Town: Leeds\nGoods: Lamps"


def field(x, y, width, **entries):
    kinds = {int: NumberObject, str: lambda text: NameObject(text) if text[0] == "/" else TextStringObject(text)}
    made = {
        NameObject(f"/{key}"): kinds[type(value)](value) for key, value in {"Subtype": "/Widget", **entries}.items()
    }
    return DictionaryObject(made | {NameObject("/Rect"): RectangleObject((x, 797 - y, x + width, 810 - y))})


def written(writer):
    writer.write(file := io.BytesIO())
    return file.getvalue()


def test_what_was_filled_in_stands_by_its_label():
    labels = [
        (40, 100, "Amount:"),
        (40, 130, "Town"),
        (56, 180, "Yes"),
        (96, 180, "No"),
        (40, 220, "PIN:"),
        (40, 260, "Goods:"),
    ]
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(page(labels)))
    for annotation in (
        field(300, 600, 90, FT="/Tx", T="Reference", V="R7"),
        field(200, 100, 90, FT="/Tx", V="1,200.00"),
        field(40, 146, 90, FT="/Ch", V="北京"),
        field(40, 180, 12, FT="/Btn", AS="/Off"),
        field(80, 180, 12, FT="/Btn", AS="/On"),
        field(200, 220, 90, FT="/Tx", V="9999", Ff=1 << 13),
        field(300, 220, 90, FT="/Tx", V="unseen", F=2),
        FreeText(text="Lamps", rect=(90, 535, 200, 552)),
    ):
        writer.add_annotation(0, annotation)
    text = " ".join(text_of("a.pdf", written(writer)).split())
    assert text == "Amount: 1,200.00 Town 北京 ☐ Yes ☒ No PIN: Goods: Lamps Reference: R7"


@pytest.mark.parametrize(
    ("glyphs", "word"),
    [
        (["لا"], "لا"),
        (["ا", "لأ", "م"], "الأم"),
        (["ا", "ل", "ب"], "الب"),
        (["ع", "لى"], "على"),
        (["ﺳ", "ﻼ", "ﻡ"], "سلام"),
    ],
)
def test_the_letters_of_an_arabic_ligature_keep_their_order(glyphs, word):
    codes = "ABC"[: len(glyphs)]
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(page([(40, 100, codes[::-1])])))
    pairs = (f"<{ord(code):x}> <{glyph.encode('utf-16-be').hex()}>" for code, glyph in zip(codes, glyphs, strict=True))
    (meanings := DecodedStreamObject()).set_data(f"{len(glyphs)} beginbfchar {' '.join(pairs)} endbfchar".encode())
    writer.pages[0]["/Resources"]["/Font"]["/F1"][NameObject("/ToUnicode")] = writer._add_object(meanings)
    assert text_of("a.pdf", written(writer)) == word
