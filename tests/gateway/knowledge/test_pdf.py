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
    assert text_of("a.pdf", right_to_left(glyphs, lambda code, glyph: f"({code}) Tj")) == word


def test_a_word_that_a_browser_spells_out_glyph_by_glyph_is_read_from_the_right():
    def spelled(code, glyph):
        return f"/Span<</ActualText<FEFF{glyph.encode('utf-16-be').hex()}>>>BDC ({code}) Tj EMC"

    assert text_of("a.pdf", right_to_left(["س", "لا", "م"], spelled)) == "سلام"


def right_to_left(glyphs, drawn):
    """A word that is drawn from its last glyph to its first."""
    coded = dict(zip("ABC", glyphs, strict=False))
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(page([(40, 100, "A")])))
    pairs = " ".join(f"<{ord(code):x}> <{glyph.encode('utf-16-be').hex()}>" for code, glyph in coded.items())
    meanings, content = DecodedStreamObject(), DecodedStreamObject()
    meanings.set_data(f"{len(coded)} beginbfchar {pairs} endbfchar".encode())
    content.set_data(f"BT /F1 10 Tf 40 700 Td {' '.join(drawn(*one) for one in reversed(coded.items()))} ET".encode())
    writer.pages[0]["/Resources"]["/Font"]["/F1"][NameObject("/ToUnicode")] = writer._add_object(meanings)
    writer.pages[0].replace_contents(content)
    return written(writer)


@pytest.mark.parametrize("count", [2, 3])
def test_what_follows_two_lists_does_not_make_them_a_table(count):
    lists = [
        (40 + 130 * at, 100 + 14 * n, text) for at in range(count) for n, text in enumerate([COVERED, EXCLUDED][at % 2])
    ]
    text = text_of("a.pdf", page([*lists, (40, 170, "Ask us."), (40, 184, "Signed"), (170, 184, "Dated")]))
    assert "|" not in text and "Not covered\nFloods" in text


def test_a_table_far_under_another_has_its_own_header():
    rows = {100: "Model Width Height", 114: "A 1 2", 128: "B 3 4", 180: "Plan Fee Days", 194: "C 5 6", 208: "D 7 8"}
    made = page((40 + 90 * n, y, cell) for y, row in rows.items() for n, cell in enumerate(row.split()))
    assert "| B | 3 | 4 |\n\n| Plan | Fee | Days |" in text_of("a.pdf", made)
