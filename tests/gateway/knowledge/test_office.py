"""Charts and SmartArt are read, and a part of an Office file that cannot be read costs only that part."""

import io
import re
import zipfile

import docx
import pptx
import pytest
from PIL import Image
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from gateway.knowledge.reading import Unreadable
from tests.documents import edited, saved
from tests.gateway.knowledge.test_tables import workbook
from tests.gateway.knowledge.test_what_is_seen import text_and_warning

DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
FIGURES = "|  | Share |\n| May | 25% |\n| June | 75% |"
STEPS = {"c": "Then leave", "a": "First knock", "b": "Twice"}
SMARTART = (
    f'<dataModel xmlns="{DRAWING}/diagram" xmlns:a="{DRAWING}/main"><ptLst><pt modelId="top" type="doc"/>'
    + "".join(f'<pt modelId="{n}"><t><a:p><a:r><a:t>{text}</a:t></a:r></a:p></t></pt>' for n, text in STEPS.items())
    + '</ptLst><cxnLst><cxn srcId="top" destId="c" srcOrd="1"/><cxn srcId="top" destId="a" srcOrd="0"/>'
    + '<cxn srcId="a" destId="b" srcOrd="0"/></cxnLst></dataModel>'
)


def deck(kind=XL_CHART_TYPE.COLUMN_CLUSTERED, figures=None):
    made = pptx.Presentation()
    first, second = (made.slides.add_slide(made.slide_layouts[n]) for n in (1, 6))
    first.placeholders[1].text = "Knock."
    if figures is None:
        figures = CategoryChartData(number_format="0%")
        figures.categories = ["May", "June"]
        figures.add_series("Share", [0.25, 0.75])
    second.shapes.add_chart(kind, 0, 0, 9, 9, figures)
    return saved(made)


def replaced(data, part, old, new):
    return edited(data, lambda name, xml: re.sub(old, new, xml, flags=re.S) if part in name else xml)


def word_with(kind, xml):
    """A Word file with a chart or a diagram between two paragraphs."""
    made = docx.Document()
    link = f'<link xmlns:r="{LINKS}" r:id="drawn" r:dm="drawn"/>'
    graphic = f'<graphic xmlns="{DRAWING}/main"><graphicData uri="{DRAWING}/{kind}">{link}</graphicData></graphic>'
    drawing = f"<w:drawing {docx.oxml.ns.nsdecls('w', 'wp')}><wp:inline>{graphic}</wp:inline></w:drawing>"
    made.add_paragraph().add_run("Before.")._r.append(docx.oxml.parse_xml(drawing))
    made.add_paragraph("After.")
    listed = f'<Relationship Id="drawn" Type="{LINKS}/{kind}" Target="drawn.xml"/></Relationships>'.encode()
    file = io.BytesIO(replaced(saved(made), "document.xml.rels", b"</Relationships>", listed))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("word/drawn.xml", xml)
    return file.getvalue()


@pytest.mark.parametrize(
    ("old", "new", "figures"),
    [(b"c:barChart", b"c:bar3DChart", FIGURES), (b">0.75<", b">#N/A<", FIGURES.replace("75%", "#N/A"))],
)
def test_any_kind_of_chart_gives_its_figures(old, new, figures):
    assert text_and_warning("a.pptx", replaced(deck(), "chart", old, new)) == (f"Knock.\n{figures}", "")


def test_a_scatter_chart_gives_both_values_of_each_point():
    (figures := XyChartData()).add_series("Load").add_data_point(1.5, 40)
    assert text_and_warning("a.pptx", deck(XL_CHART_TYPE.XY_SCATTER, figures))[0].endswith("| 1.5 | 40 |")


def test_a_word_file_gives_its_charts_and_smartart_in_place():
    with zipfile.ZipFile(io.BytesIO(deck())) as archive:
        chart = archive.read(next(name for name in archive.namelist() if "charts/chart" in name))
    assert text_and_warning("a.docx", word_with("chart", chart)) == (f"Before.\n\n{FIGURES}\n\nAfter.", "")
    text = text_and_warning("a.docx", word_with("diagram", SMARTART))[0]
    assert text.split("\n\n") == ["Before.", "- First knock", "- - Twice", "- Then leave", "After."]


def two_sheets():
    (book := workbook([["Knock."]])).create_sheet("Fees").append(["fee", 5])
    return saved(book)


@pytest.mark.parametrize(
    ("name", "make", "lost"),
    [
        ("a.pptx", lambda: replaced(deck(), "charts/chart", b"</c:ser>.*", b""), "a chart on slide 2"),
        ("a.pptx", lambda: replaced(deck(), "slides/slide2.xml", b"<p:cSld.*", b""), "slide 2"),
        ("a.xlsx", lambda: replaced(two_sheets(), "sheet2", b"</row>.*", b""), 'the sheet "Fees"'),
        (
            "a.xlsx",
            lambda: replaced(two_sheets(), "sheet2", b't="n"><v>5', b't="s"><v>99'),
            'the cell B1 of the sheet "Fees"',
        ),
        ("a.xlsx", lambda: replaced(two_sheets(), "styles", b"<fonts.*", b""), "its formats of numbers and dates"),
        (
            "a.docx",
            lambda: replaced(
                word_with("picture", ""), "document.xml", b"After.</w:t>", rb'\g<0><w:footnoteReference w:id="9"/>'
            ),
            'a footnote of "After."',
        ),
        ("a.docx", lambda: word_with("diagram", "<cut"), 'a SmartArt diagram after "Before."'),
        ("a.docx", lambda: replaced(word_with("picture", ""), "numbering.xml", b"</w:num>.*", b""), "its list numbers"),
    ],
)
def test_a_damaged_part_is_named_and_the_rest_is_read(name, make, lost):
    text, warning = text_and_warning(name, make())
    assert re.search("Knock|Before", text) and warning == f"was read without {lost}, which cannot be read"


def test_a_file_whose_every_part_is_damaged_is_refused():
    with pytest.raises(Unreadable, match="corrupt"):
        text_and_warning("a.xlsx", replaced(two_sheets(), "worksheets/", b"</row>.*", b""))


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("styles", b"<fill>.*?</fill>", b"<fill/>"),
        ("styles", b'<color theme="1" ?/>', b'<color rgb="F00"/>'),
        ("sheet1", b"<pageMargins", b'<pageSetup orientation="odd"/><pageMargins'),
        ("docProps", b".+", b"<cut"),
    ],
)
def test_how_a_workbook_looks_cannot_stop_it(part, old, new):
    assert text_and_warning("a.xlsx", replaced(two_sheets(), part, old, new)) == ("| Knock. |\n| fee | 5 |", "")


def test_a_word_paragraph_with_odd_markup_keeps_its_words():
    note = b'<w:t>After.</w:t><w:sym w:font="Wingdings" w:char="?"/>'
    text, warning = text_and_warning(
        "a.docx", replaced(word_with("picture", ""), "document.xml", b"<w:t>After.</w:t>", note)
    )
    assert text == "Before.\n\nAfter." and 'at "After."' in warning


def test_what_is_hidden_is_named():
    book = workbook([["item", "cost"], ["a", 1], ["b", 2]])
    book.active.column_dimensions["B"].hidden = book.active.row_dimensions[3].hidden = True
    book.create_sheet("Old").sheet_state = "hidden"
    assert text_and_warning("a.xlsx", saved(book))[1] == (
        'was read without the hidden columns of the sheet "Sheet" (B); the hidden rows of the sheet "Sheet" (3); '
        'the hidden sheet "Old"'
    )


def test_a_picture_and_a_comment_do_not_disturb_a_word_file():
    made = docx.Document()
    made.add_comment(made.add_paragraph("Knock.").runs, "Too loud?")
    Image.new("L", (9, 9)).save(picture := io.BytesIO(), "png")
    made.add_picture(picture)
    assert text_and_warning("a.docx", saved(made)) == ("Knock.", "")


def test_the_zero_that_a_program_saves_for_a_formula_is_not_its_value():
    data = replaced(saved(workbook([[0, "=2+3"]])), "sheet1", b"<v ?/>|<v></v>", b"<v>0</v>")
    assert text_and_warning("a.xlsx", data)[0] == "| 0 | [not calculated: =2+3] |"


@pytest.mark.parametrize(("flag", "row"), [(b"1", "| June | 90 | 75% |"), (b"0", "| June | 90 |")])
def test_a_pie_gives_the_percentages_that_its_labels_show(flag, row):
    (figures := CategoryChartData()).categories = ["May", "June"]
    figures.add_series("Sales", [30, 90])
    labels = b'</c:ser><c:dLbls><c:showPercent val="%s"/></c:dLbls>' % flag
    data = replaced(deck(XL_CHART_TYPE.PIE, figures), "charts/chart", b"</c:ser>", labels)
    assert text_and_warning("a.pptx", data)[0].endswith(row)
