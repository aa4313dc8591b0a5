"""A cell stays in its column, and every passage of a table has the names of the columns."""

import datetime

import docx
import openpyxl
import pptx
import pytest
from fpdf import FPDF
from hypothesis import given, settings
from hypothesis import strategies as st
from xlfmt import format_value

from gateway.knowledge import number_formats
from tests.documents import edited, passages, saved

HEAD = ["item", "cost", "sale price", "note"]
ROWS = [[f"part{n}", str(3 * n), "" if n % 7 == 3 else str(5 * n), "new" if n % 2 else ""] for n in range(120)]
MERGED = ["| Plan | Seats | Seats |", "| Plan | From | To |", "| Team | 5 |  |", "| Team | 20 | 50 |"]


def line(row):
    return f"| {' | '.join(row)} |"


def workbook(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    return book


def filled(table, rows):
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table


def word(rows):
    filled((made := docx.Document()).add_table(len(rows), len(rows[0])), rows)
    return made


def drawn(borders, repeat=True):
    made = FPDF()
    made.set_font("helvetica", size=10)
    made.add_page()
    with made.table([HEAD, *ROWS], borders_layout=borders, repeat_headings=int(repeat), text_align="LEFT"):
        pass
    return bytes(made.output())


def separated(separator, above=""):
    return above + "\n".join(map(separator.join, [HEAD, *ROWS]))


FILES = {
    "commas.csv": lambda: separated(","),
    "titled.csv": lambda: separated(";", "Price list;;;\n;;;\n\n"),
    "stated.csv": lambda: separated("|", "sep=|\n"),
    "tabs.tsv": lambda: separated("\t"),
    "unicode.txt": lambda: separated("\t").encode("utf-16"),
    "a.md": lambda: "Prices:\n\n" + "\n".join([line(HEAD), "|---|---|---|---|", *map(line, ROWS)]),
    "a.html": lambda: "<table>" + "".join(f"<tr><td>{'<td>'.join(row)}" for row in [HEAD, *ROWS]),
    "a.docx": lambda: saved(word([HEAD, *ROWS])),
    "a.xlsx": lambda: saved(workbook([[], ["Price list"], [], HEAD, *ROWS], "A2:D2")),
    "ruled.pdf": lambda: drawn("ALL"),
    "unruled.pdf": lambda: drawn("NONE"),
    "headed once.pdf": lambda: drawn("ALL", repeat=False),
}


@pytest.mark.parametrize("name", FILES)
def test_every_row_is_in_a_passage_that_has_the_header(name):
    texts = [text.split("\n") for _, text in passages(name, FILES[name]())]
    headed = [row for lines in texts if line(HEAD) in lines for row in lines if "part" in row]
    assert len(texts) > 3 and headed == list(map(line, ROWS))


def merged_files():
    rows = [["Plan", "Seats", ""], ["", "From", "To"], ["Team", "5", ""], ["", "20", "50"]]
    deck, made = pptx.Presentation(), word(rows)
    on_slide = filled(deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_table(4, 3, 0, 0, 9, 9).table, rows)
    for table in (on_slide, made.tables[0]):
        for first, last in (((0, 0), (1, 0)), ((0, 1), (0, 2)), ((2, 0), (3, 0))):
            table.cell(*first).merge(table.cell(*last))
    page = FPDF()
    page.set_font("helvetica")
    page.add_page()
    with page.table(num_heading_rows=2) as table:
        table.row([{"text": "Plan", "rowspan": 2}, {"text": "Seats", "colspan": 2}])
        table.row(["From", "To"])
        table.row([{"text": "Team", "rowspan": 2}, "5", ""])
        table.row(["20", "50"])
    return {
        "a.html": "<table><tr><th rowspan=2>Plan<th colspan=2>Seats<tr><th>From<th>To"
        "<tr><td rowspan=2>Team<td>5<td><tr><td>20<td>50",
        "a.xlsx": saved(workbook(rows, "A1:A2", "B1:C1", "A3:A4")),
        "a.docx": saved(made),
        "a.pptx": saved(deck),
        "a.pdf": bytes(page.output()),
    }


def test_a_merged_cell_stands_in_each_place_that_it_covers():
    files = merged_files()
    assert {name: passages(name, data)[0][1].split("\n") for name, data in files.items()} == dict.fromkeys(
        files, MERGED
    )


def test_a_word_row_that_starts_late_keeps_its_column():
    made = word([["a", "b"], ["", "2"]])
    row = made.tables[0].rows[1]._tr
    row.remove(row.tc_lst[0])
    row.insert(0, docx.oxml.parse_xml(f'<w:trPr {docx.oxml.ns.nsdecls("w")}><w:gridBefore w:val="1"/></w:trPr>'))
    assert passages("a.docx", saved(made))[0][1] == "| a | b |\n|  | 2 |"


def test_a_second_table_on_a_sheet_has_its_own_header():
    second = [["Carriers"], ["carrier", "days"], *([f"van{n}", n] for n in range(90))]
    last = passages("a.xlsx", saved(workbook([HEAD, *ROWS, [], *second])))[-1][1]
    assert last.startswith("Carriers\n| carrier | days |\n") and "sale price" not in last


def test_a_row_too_wide_for_a_passage_names_each_of_its_columns():
    texts = passages("a.csv", "\n".join([",".join(f"column{n}" for n in range(300)), ",".join(map(str, range(300)))]))
    assert "0, column299: 299" in texts[-1][1]


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.155, "0%", "16%"),
        (501, "00000", "00501"),
        (-1234.5, '_("$"* #,##0.00_);_("$"* (#,##0.00)', "$(1,234.50)"),
        (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
        (0.1 + 0.2, "General", "0.3"),
        (2500, '0.0,"k"', "2.5k"),
        (-12.5, '0.00 "DR";0.00 "CR"', "12.50 CR"),
        (-5, "0;[Red]0", "-5"),
        (1.5, "# ?/?", "1 1/2"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (7, "0.00 USD", "7.00 USD"),
        (123456789012345, "General", "123456789012345"),
        (1e9, "yyyy-mm-dd", "1000000000"),
        (datetime.time(9, 30), "h:mm:ss.00", "09:30:00"),
        (datetime.date(2026, 3, 1), "dd/mm/yy", "2026-03-01"),
        *(
            (datetime.datetime(2027, 3, 4, 14, 30), code, shown)
            for code, shown in {
                "mmm yyyy": "Mar 2027",
                "mmm-yy": "Mar-2027",
                'yyyy"年"m"月"': "2027年3月",
                "[$-409]mmmm;@": "March",
                "yyyy": "2027",
                "m/d": "4 Mar",
                "d-mmm": "4-Mar",
                "dddd": "Thursday",
                "ddd h:mm AM/PM": "Thursday 14:30:00",
                "[$-F800]dddd, mmmm dd, yyyy": "Thursday 2027-03-04",
                "m/d/yy h:mm": "2027-03-04 14:30:00",
                'h"时"mm"分"': "14:30:00",
            }.items()
        ),
    ],
)
def test_a_number_is_written_as_the_sheet_shows_it(value, code, shown):
    book = workbook([["a", "b"], ["c", value]])
    book.active["B2"].number_format = code
    assert passages("a.xlsx", saved(book))[0][1].endswith(f"| c | {shown} |")


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.sampled_from(
        [
            "0",
            "0.00",
            "0.0#",
            "#,##0.0 €",
            "000",
            "0%",
            "#,##0,",
            '0.0 "DR";0.0 "CR"',
            "[>99]0;[<0](0.0);0.0",
            number_formats.BUILT_IN[44],
        ]
    ),
    st.integers(-(10**10), 10**10),
    st.integers(0, 6),
)
def test_common_formats_read_as_the_library_writes_them(code, digits, places):
    value = digits / 10**places
    assert number_formats.shown(repr(value), code) == format_value(value, code).strip()


def test_empty_rows_and_hidden_sheets_leave_nothing():
    book = workbook([["a", "b"]])
    book.active["XFD1048576"] = "far"
    book.create_sheet().append(["secret"])
    book.worksheets[1].sheet_state = "hidden"
    empty = b"".join(b'<row r="%d"><c r="A%d" s="0"/></row>' % (n, n) for n in range(2, 50_000))
    data = edited(saved(book), lambda _, xml: xml.replace(b'<row r="1048576"', empty + b'<row r="1048576"'))
    assert passages("a.xlsx", data) == [("a.xlsx > Sheet", "| a | b |  |\n|  |  | far |")]


def test_prose_in_columns_is_not_taken_for_a_table():
    made = FPDF()
    made.set_font("helvetica", size=9)
    made.add_page()
    with made.text_columns(ncols=3, text_align="J", balance=True) as columns:
        columns.write(" ".join(f"Sentence number {n} goes on for a while." for n in range(60)))
    text = " ".join(" ".join(text for _, text in passages("a.pdf", bytes(made.output()))).split())
    assert "|" not in text and "number 30 goes on for a while. Sentence number 31" in text


@pytest.mark.parametrize("head", [[["Goods", "Money", "", "Other"], HEAD], [HEAD, ["", "EUR", "USD", ""]]])
def test_a_header_of_two_rows_that_has_lost_its_merged_cells_is_carried_whole(head):
    texts = passages("prices.csv", "\n".join(map(",".join, [*head, *ROWS])).encode())
    assert len(texts) > 3 and all("\n".join(map(line, head)) in text for _, text in texts)
