"""The model gets what a person sees in a file: nothing that is hidden, and all that qualifies a figure."""

import datetime
import json

import docx
import pptx
import pytest
import yaml
from fpdf import FPDF
from openpyxl.styles import Font

from gateway.knowledge.reading import Reading
from tests.documents import passages, saved
from tests.gateway.knowledge.test_tables import HEAD, ROWS, line, workbook


def text_of(name, data):
    return "\n".join(text for _, text in passages(name, data))


def text_and_warning(name, data):
    found = passages(name, data, reading=(reading := Reading(2**20)))
    return "\n".join(text for _, text in found), reading.warning()


def test_hidden_rows_and_columns_are_left_out_and_folded_or_filtered_ones_are_read():
    book = workbook([["item", "cost", "price"], ["a", 11, 20], ["old", 12, 21], ["folded", 13, 22]])
    book.active.column_dimensions["B"].hidden = book.active.row_dimensions[3].hidden = True
    book.active.row_dimensions.group(4, 4, hidden=True)
    assert text_of("a.xlsx", saved(book)) == "| item | price |\n| a | 20 |\n| folded | 22 |"
    book.active.auto_filter.ref = "A1:C4"
    book.active.auto_filter.add_filter_column(0, ["a"])
    assert "| old | 21 |" in text_of("a.xlsx", saved(book))


def test_a_cell_that_is_struck_free_long_or_not_calculated_says_so():
    book = workbook([["was", "now", "takes", "gross"], [40, 0, datetime.timedelta(hours=36), "=B2*1.2"]])
    book.active["A2"].font, book.active["B2"].number_format = Font(strike=True), '0.00;-0.00;"free"'
    assert text_of("a.xlsx", saved(book)).endswith("| [struck out: 40] | free | 36:00:00 | [not calculated: =B2*1.2] |")


def test_a_struck_price_on_a_slide_is_marked():
    deck = pptx.Presentation()
    paragraph = deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    paragraph.add_run().text, paragraph.add_run().text = "$79", " $59"
    paragraph.runs[0].font._rPr.set("strike", "sngStrike")
    assert text_of("a.pptx", saved(deck)) == "[struck out: $79] $59"


def test_hidden_text_in_word_is_left_out():
    paragraph = (made := docx.Document()).add_paragraph("It costs $25.")
    paragraph.add_run(" We pay $9.").font.hidden = True
    assert text_of("a.docx", saved(made)) == "It costs $25."


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        (
            "a.md",
            "Ask us. <!-- up to 50 -->\n\n<!--\nold\n\nnote\n-->\n\nType `<!-- x -->`.",
            "Ask us. Type `<!-- x -->`.",
        ),
        ("a.md", "```\n<!-- x -->\n```", "``` <!-- x --> ```"),
        ("a.html", '<p>It takes 3 days.</p><div style="display: none">Old offer</div>', "It takes 3 days."),
        ("a.html", '<div>Refunds</div><div style="display:none">In 30 days.</div>', "Refunds"),
        ("a.html", '<div style="display:none"><h1>Shop</h1>It loads.</div>', "It loads."),
        ("a.html", "<details><summary>Least order?</summary>20 EUR</details>", "Least order? 20 EUR"),
        ("a.html", 'Track it <a href="https://x.test/t">here</a>.', "Track it here (https://x.test/t)."),
        ("a.html", '<a href="mailto:a@x.test">a@x.test</a> <a href="#top">Top</a>', "a@x.test Top"),
        ("a.html", '<table><tr><td>Tax<td><svg aria-label="Included"></svg></table>', "| Tax | Included |"),
        ("a.csv", '"item","size"\n"Tray","12"\n', "| item | size | | Tray | 12 |"),
        ("a.csv", 'item,size\nTray,"12 inch\nJug,1 l\n', 'item,size Tray,"12 inch Jug,1 l'),
    ],
)
def test_text_reads_as_a_person_sees_it(name, written, read):
    assert " ".join(text_of(name, written).split()) == read


def test_each_passage_of_a_price_list_names_its_section():
    rows = [HEAD, ["New"], *ROWS[:60], ["Refurbished"], *ROWS[60:]]
    texts = [text for _, text in passages("a.csv", "\n".join(map(",".join, rows)))]
    sections = [text.split("\n")[1] for row in ROWS for text in texts if line(row) in text]
    assert sections == [line(["New", "", "", ""])] * 60 + [line(["Refurbished", "", "", ""])] * 60


def test_a_line_of_two_cells_above_a_narrow_table_does_not_replace_its_header():
    rows = [["Valid from", "1 January"], [], HEAD[:3], *(row[:3] for row in ROWS)]
    assert all(line(HEAD[:3]) in text for _, text in passages("a.xlsx", saved(workbook(rows))))


def test_a_wrapped_cell_of_a_pdf_table_without_rules_stays_in_its_row():
    wrapped, made = ["Duo with steam wand and a cup warmer on top", "9", "399", "new"], FPDF()
    made.set_font("helvetica", size=10)
    made.add_page()
    with made.table([HEAD, *ROWS[1:3], wrapped, *ROWS[4:6]], borders_layout="NONE", text_align="LEFT"):
        pass
    assert line(wrapped) in text_of("a.pdf", bytes(made.output()))


@pytest.mark.parametrize(
    "page",
    [
        "<p>Any questions?</p><div hidden>Old offer</div>",
        "<div hidden role=note aria-labelledby=x>Old offer</div>",
        '<h2>Prices</h2><p style="visibility: hidden">Old offer</p>',
        "<button>Buy</button><div hidden>Old offer</div>",
        "<form>Name <button>Send</button></form><div hidden>Old offer</div><script src=a.js></script>",
        "<style>p::odd(, .x {color: red} .draft, #y {display: none}</style><p hidden>Old offer</p>",
        "<style>.note {display: block} p:odd, .draft {display: none}</style><p class='note draft'>Old offer</p>",
        "<dialog>Old offer</dialog>",
        "<h1>Shop</h1><div hidden><h1>Old <b hidden>offer</b></h1></div>",
    ],
)
def test_hidden_html_that_nothing_opens_is_left_out_and_named(page):
    text, warning = text_and_warning("a.html", f"{page}<p>Welcome.")
    assert "Old" not in text and "Welcome." in text and warning == 'was read without the hidden text "Old offer"'


@pytest.mark.parametrize(
    "page",
    [
        "<p onclick=\"show('a')\">Ask</p><hr><div id=a hidden>Yes.</div>",
        "<div class=answer hidden>Yes.</div><script>$('.faq .answer').toggle()</script>",
        "<style>.a {display: none} .open .a {display: block}</style><div class=a>Yes.</div>",
        "<style>.a {display: none} @media (min-width: 9px) {.a {display: flex}}</style><div class=a>Yes.</div>",
        "<style>@media print {.a {display: none}}</style><div class=a>Yes.</div>",
        "<style>.a {display: none}</style><button>Ask</button><div class=a>Yes.</div><script src=a.js></script>",
        "<dl><dt>One<dd hidden>Yes.<dt>Two<dd hidden>No.</dl><script src=a.js></script>",
        "<button id=b>Ask</button><hr><div aria-labelledby=b hidden>Yes.</div>",
    ],
)
def test_hidden_html_that_something_opens_is_read(page):
    text, warning = text_and_warning("a.html", page)
    assert "Yes." in text and not warning


def test_a_style_sheet_may_strike_a_whole_row():
    page = "<style>.old {text-decoration: line-through}</style><table><tr><th>Item<th>Fee<tr class=old><td>Tray<td>4"
    assert text_of("a.html", page).endswith("| [struck out: Tray] | [struck out: 4] |")


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        (
            "a.json",
            json.dumps({"退货": "café 😀\nnext", "path": "C:\\users"}),
            '{"退货": "café 😀\nnext", "path": "C:\\\\users"}',
        ),
        ("a.jsonl", '{"a": "\\u0000\\ud83d \\/"}\n{"a": 1.50', '{"a": "\ufffd\ufffd /"}\n{"a": 1.50'),
        ("a.yaml", yaml.dump({"a": "退货 é", "b": "C:\\new"}), 'a: "退货 é"\nb: C:\\new'),
        ("a.xml", "<a>&#36864;&#x8D27;</a>", "<a>退货</a>"),
        ("a.py", 'a = "\\u9000"', 'a = "\\u9000"'),
    ],
)
def test_a_data_file_is_read_without_its_escapes(name, written, read):
    assert text_of(name, written) == read


@pytest.mark.parametrize(
    ("page", "read"),
    [
        ("Size: <select><option>1<option selected>2<option>5</select>", "Size: 2 (other choices: 1; 5)"),
        ("<select><optgroup><option value=s>S<option label=M>x</select>", "S (other choices: M)"),
        ("<select><option selected hidden>Pick<option>S</select>", "Pick (other choices: S)"),
        ("<select multiple><option selected>S<option selected>M</select>", "S; M"),
        ("<select size=2><option>S<option>M</select>", "(choices: S; M)"),
        ("Name<input value=Ann>Note<textarea>Late</textarea><button>Send</button>", "Name Ann Note Late Send"),
        ("<input type=radio value=1>Yes<input type=radio checked>No", "☐ Yes ☒ No"),
        ("Town<input placeholder=Leeds>", "Town (hint: Leeds)"),
        ("PIN<input type=PASSWORD value=7><input type=hidden value=8><input hidden value=9>", "PIN"),
        ("A<div hidden><input value=7></div>", "A"),
        ("<table><tr><th>Item<th>Count<tr><td>Pen<td><input value=3></table>", "| Item | Count | | Pen | 3 |"),
    ],
)
def test_a_form_reads_as_it_is_shown(page, read):
    text, warning = text_and_warning("a.html", page)
    assert " ".join(text.split()) == read and not warning


def test_a_formula_with_no_saved_value_is_named():
    warning = text_and_warning("a.xlsx", saved(workbook([["net", "gross"], [5, "=A2*2"]])))[1]
    assert 'formulas with no saved value on the sheet "Sheet" (B2)' in warning


def test_each_page_header_and_footer_that_word_shows_is_read_once():
    (made := docx.Document()).add_paragraph("Knock.")
    made.add_section().header.is_linked_to_previous = False
    for section in made.sections:
        section.header.paragraphs[0].text = "DRAFT"
    first = made.sections[0]
    first.first_page_header.paragraphs[0].text = first.even_page_header.paragraphs[0].text = "Switched off"
    (footer := first.footer.paragraphs[0]).text = "Valid until May\t"
    footer.add_run("Ask Legal").font.hidden = True
    for run in (
        '<w:instrText>PAGE</w:instrText><w:t>2</w:t><w:fldChar w:fldCharType="end"/>',
        '<w:pict><textpath xmlns="urn:schemas-microsoft-com:vml" string="COPY"/></w:pict>',
    ):
        footer._p.append(docx.oxml.parse_xml(f"<w:r {docx.oxml.ns.nsdecls('w')}>{run}</w:r>"))
    text = "Page header: DRAFT\nWatermark: COPY\nPage footer: Valid until May #\n\nKnock."
    assert text_and_warning("a.docx", saved(made)) == (text, "")


def test_each_list_of_a_comparison_slide_follows_its_heading():
    deck, texts = pptx.Presentation(), ["Pros", "cheap\nfast", "Cons", "loud\nheavy"]
    for shape, text in zip(list(deck.slides.add_slide(deck.slide_layouts[4]).placeholders)[1:], texts, strict=True):
        shape.text = text
    assert text_of("a.pptx", saved(deck)) == "\n\n".join(texts)


PLANS = [("Basic", 0, 1, 3, 1), ("$10", 0, 2, 3, 1), ("Pro", 4, 1, 3, 1), ("$30", 4, 2, 3, 1)]
FACTS = [("Owner", 4, 1, 2, 1), ("Ann", 6, 0.95, 2, 1.1), ("Due", 4, 2, 2, 1), ("May\nor June", 6, 2, 2, 1)]


@pytest.mark.parametrize(
    ("boxes", "read"),
    [
        (PLANS, "| Basic | Pro |\n| $10 | $30 |"),
        ([*PLANS, ("Support", 4, 3, 3, 1)], "| Basic | Pro |\n| $10 | $30 |\n|  | Support |"),
        ([*PLANS, ("Plans", 0, 0, 7, 1), ("Net", 0, 3, 7, 1)], "Plans\n\n| Basic | Pro |\n| $10 | $30 |\n\nNet"),
        (FACTS, "| Owner | Ann |\n| Due | May; or June |"),
        ([*FACTS, ("Story", 0, 1, 3, 4)], "Story\n\n| Owner | Ann |\n| Due | May; or June |"),
        (FACTS[:2], "Owner\n\nAnn"),
    ],
)
def test_a_text_box_stays_with_its_heading_and_its_label(boxes, read):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for text, *box in boxes:
        shapes.add_textbox(*map(pptx.util.Inches, box)).text = text
    assert text_of("a.pptx", saved(deck)) == read
