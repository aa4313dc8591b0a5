import io
import re
import zipfile

import docx
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from gateway.core.errors import OperatorError
from gateway.knowledge.formats import encoding_named
from gateway.knowledge.pdf import unwrapped
from gateway.knowledge.reading import Unreadable
from tests.documents import edited, passages, pdf, saved


def test_markdown_headings_are_found_and_front_matter_and_comments_in_code_are_not():
    text = "---\ntitle: Guide\n---\nSetup\n=====\n\n```sh\n# install\nmake\n```\n## On *Linux* `x`\nRun it."
    assert passages("a.md", text) == [
        ("a.md", "title: Guide"),
        ("a.md > Setup", "```sh\n# install\nmake\n```"),
        ("a.md > Setup > On Linux x", "Run it."),
    ]


def test_html_gives_what_a_reader_sees():
    page = """<title>Shop</title><nav>Home <script>x()</script></nav><style>p{}</style><h2>Fees &amp; <b>tax</b></h2>
        <p>Pay <i>now</i>,\n please.<!-- no --><p hidden>secret</p>
        <table><tr><th>Size<th>Note<th>Fee<tr><td><p>S<td><td>5</table>
        <ul><li>One<li>Two</ul><pre>a\n  b</pre>"""
    body = "Pay now, please.\n\n| Size | Note | Fee |\n| S |  | 5 |\n\n- One\n- Two\n\na\n  b"
    assert passages("a.html", page) == [("a.html > Shop > Fees & tax", body)]


def test_deeply_nested_html_is_read():
    assert passages("a.html", "<div>" * 3000 + "Deep.") == [("a.html", "Deep.")]


def test_a_pdf_gives_pages_and_its_bookmarks_as_headings():
    assert passages("a.PDF", pdf("Welcome.", ("Toner", "Use TN-2420."), None, "Shake it.")) == [
        ("a.PDF, page 1", "Welcome."),
        ("a.PDF > Toner, page 2", "Toner\nUse TN-2420."),
        ("a.PDF > Toner, page 4", "Shake it."),
    ]


def test_chinese_that_a_page_wrapped_is_joined_and_short_lines_are_not():
    lines = ["标题", "打开后盖慢慢把卡", "纸抽出来。", "Then close the", "door."]
    assert unwrapped(lines) == "标题\n打开后盖慢慢把卡纸抽出来。\nThen close the\ndoor.\n"


def test_a_word_file_gives_headings_and_tables_in_order():
    made = docx.Document()
    made.add_heading("手册", 0)
    made.add_heading("Fees", 1)
    for cell, text in zip(made.add_table(1, 2).rows[0].cells, ("Small", "5"), strict=True):
        cell.text = text
    made.add_paragraph("Pay now.")
    made.add_heading("Late", 2)
    made.add_paragraph("Double.")
    assert passages("a.docx", saved(made)) == [
        ("a.docx > 手册 > Fees", "| Small | 5 |\n\nPay now."),
        ("a.docx > 手册 > Fees > Late", "Double."),
    ]


@pytest.mark.parametrize(
    ("saved_as", "named"), [("utf-8-sig", None), ("gbk", "GB18030"), ("utf-16", None), ("utf-16", "gbk")]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(saved_as, named, newline):
    data = "# 手册\n\n第一段。\n\n第二段。\n".replace("\n", newline).encode(saved_as)
    assert passages("a.md", data, named) == [("a.md > 手册", "第一段。\n\n第二段。")]


def bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 2**23)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.txt", lambda: "手册".encode("gbk"), "--encoding"),
        ("a.txt", lambda: "Guide".encode("utf-16-le"), "--encoding"),
        ("a.pdf", lambda: pdf("Text.")[:200], "corrupt"),
        ("a.pdf", lambda: b"", "corrupt"),
        ("a.pdf", lambda: pdf("Text.", password="secret"), "encrypted"),
        ("a.pdf", lambda: pdf(None, None), "only images"),
        ("a.docx", lambda: b"PK\x03\x04 and no more", "corrupt"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        ("a.docx", bomb, "size limit"),
        ("a.xlsx", bomb, "size limit"),
        ("a.xlsx", lambda: saved(docx.Document()), "not a file of Excel"),
        ("a.pptx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        ("a.html", lambda: "<table><tr><td><td colspan=999 rowspan=0>wide" + "<tr><td>a" * 9000, "size limit"),
        ("a.png", lambda: b"text", "It must be Markdown"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, make, cause):
    with pytest.raises(Unreadable, match=cause):
        passages(name, make())


@pytest.mark.parametrize("text", ["café", "名字不对"], ids=["the other could read it", "it could not"])
def test_utf_8_is_not_read_as_the_other_encoding_that_was_named(text):
    with pytest.raises(Unreadable, match="is UTF-8"):
        passages("a.txt", text, "cp1252")


@pytest.mark.parametrize("name", ["klingon", "base64", "a\0"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(OperatorError, match="unknown encoding"):
        encoding_named(name)


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("10<sup>2</sup>, 2<sup>n+1</sup>, 1<sup>st</sup>", "10^2, 2^(n+1), 1st"),
        ("H<sub>2</sub>O, 101<sub>2</sub>", "H2O, 101_2"),
        ("<del>$40</del> $30<s></s>", "[struck out: $40] $30"),
        ('<b style="text-decoration: line-through">4</b>3', "[struck out: 4]3"),
        ("<h2>10<sup>2</sup></h2>", "10^2"),
        ("<ol start=4><li>A<ul><li>B</ul><li>C<li value=9>D</ol>", "4. A\n- B\n5. C\n9. D"),
        ("<ol reversed type=I><li>A<li>B</ol>", "II. A\nI. B"),
    ],
)
def test_html_keeps_what_its_numbers_mean(page, text):
    assert [quoted for _, quoted in passages("a.html", page)] == [text]


def test_a_word_file_keeps_what_its_numbers_mean():
    made = docx.Document()
    first, second = (made.add_paragraph(text, "List Number") for text in ("Take 10", "Pay "))
    for digit in "12":
        first.add_run(digit).font.superscript = True
    second.add_run("$40").font.strike = True
    second.add_run(" $30").font.strike = False
    made.add_paragraph("Done", "List Bullet")
    assert passages("a.docx", saved(made)) == [("a.docx", "1. Take 10^12\n\n2. Pay [struck out: $40] $30\n\n- Done")]


@pytest.mark.parametrize("saved_as", ["gbk", "utf-8", "utf-16"])
def test_a_page_is_read_in_the_encoding_that_it_declares_unless_it_was_saved_in_another(saved_as):
    assert passages("a.html", '<meta charset="gbk"><p>退货期限'.encode(saved_as)) == [("a.html", "退货期限")]


@pytest.mark.parametrize(
    "page",
    [
        '<a aria-controls="x">Ask</a><p><div id=x hidden>Yes.</div>',
        "<h3><button>Ask</button></h3> <div hidden>Yes.</div>",
        "<div hidden=until-found>Yes.</div>",
        "<details><summary>Ask</summary>Yes.</details>",
    ],
)
def test_a_folded_answer_is_read(page):
    assert "Yes." in passages("a.html", page)[0][1]


W, MATH = docx.oxml.ns.nsdecls("w"), docx.oxml.ns.nsdecls("m")
BOX = "<w:txbxContent><w:p><w:r><w:t>In a box.</w:t></w:r></w:p></w:txbxContent>"
FRACTION = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
DANGLING = b'<Relationship Id="x" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/image"'


@pytest.mark.parametrize(
    "edit",
    [
        lambda name, data: data,
        lambda name, data: re.sub(
            rb"schemas.openxmlformats.org/(?!package|mark)(\w+)/2006", rb"purl.oclc.org/ooxml/\1", data
        ),
        lambda name, data: data.replace(b"</Relationships>", DANGLING + b' Target="../NULL"/></Relationships>'),
    ],
    ids=["usual", "strict", "dangling"],
)
def test_a_word_file_gives_its_equations_in_place_and_its_text_boxes_once(edit):
    made = docx.Document()
    paragraph = made.add_paragraph("Pay ")
    paragraph._p.append(docx.oxml.parse_xml(f"<m:oMath {MATH}>{FRACTION}</m:oMath>"))
    paragraph.add_run(" now.")
    copies = f"<mc:Choice><w:drawing>{BOX}</w:drawing></mc:Choice><mc:Fallback><w:pict>{BOX}</w:pict></mc:Fallback>"
    names = f'{W} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    paragraph._p.append(docx.oxml.parse_xml(f"<w:r {names}><mc:AlternateContent>{copies}</mc:AlternateContent></w:r>"))
    assert passages("a.docx", edited(saved(made), edit)) == [("a.docx", "Pay $\\frac{1}{2}$ now.\n\nIn a box.")]


def test_slides_are_pages_under_their_titles_with_their_notes_and_charts():
    deck, figures = pptx.Presentation(), CategoryChartData()
    first, hidden, third = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (1, 1, 6))
    first.shapes.title.text, first.placeholders[1].text, hidden.shapes.title.text = "Access", "Code 4471", "Draft"
    first.notes_slide.notes_text_frame.text = "Smile."
    hidden.element.set("show", "0")
    figures.categories = ["May"]
    figures.add_series("Sales", [7])
    third.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)
    assert passages("a.pptx", saved(deck)) == [
        ("a.pptx > Access, page 1", "Code 4471\n\nNotes: Smile."),
        ("a.pptx > Slide 3, page 3", "|  | Sales |\n| May | 7 |"),
    ]
