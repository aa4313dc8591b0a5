import io
import zipfile

import docx
import pytest

from gateway.core.errors import OperatorError
from gateway.knowledge.formats import Unreadable, encoding_named, read
from gateway.knowledge.pdf import unwrapped
from policies.knowledge.chunks import split
from tests.shelves import pdf, saved
from tests.talk import count


def passages(name, data, encoding=None):
    made = split(
        name, read(name, data.encode() if isinstance(data, str) else data, encoding_named(encoding), 2**20), count
    )
    return [(made.source(n), made.quoted(n)) for n in range(len(made))]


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
    body = "Pay now, please.\n\nSize | Note | Fee\nS | | 5\n\n- One\n- Two\n\na\n  b"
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
        ("a.docx > 手册 > Fees", "Small | 5\n\nPay now."),
        ("a.docx > 手册 > Fees > Late", "Double."),
    ]


@pytest.mark.parametrize(("saved_as", "named"), [("utf-8-sig", None), ("gbk", "GB18030"), ("utf-16", "utf-16")])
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
        ("a.png", lambda: b"text", "by its name"),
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
    assert passages("a.docx", saved(made)) == [("a.docx", "1. Take 10^12\n\n2. Pay [struck out: $40] $30\n\nDone")]
