"""A sheet or a CSV file does not say where its tables are. No row may come under a header or a label of another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font

from tests.documents import passages, saved
from tests.gateway.knowledge.test_tables import line, workbook
from tests.gateway.knowledge.test_what_is_seen import text_and_warning

HEAD = ["sku", "name", "price"]
ROWS = [[f"S{n}", f"Lamp {n}", f"{n}.50"] for n in range(90)]
VANS = [["carrier", "days"], *([f"van{n}", str(n)] for n in range(40))]


@pytest.fixture(params=["a.csv", "a.xlsx"])
def file(request):
    def made(rows):
        is_sheet = request.param == "a.xlsx"
        return request.param, saved(workbook(rows)) if is_sheet else "\n".join(map(",".join, rows))

    return made


def start_of_passage(file, row):
    return next(text for _, text in passages(*file) if line(row) in text).split("\n")


@pytest.mark.parametrize("gap", [[], [[]]], ids=["in place", "after a gap"])
@pytest.mark.parametrize("odd", [["CUSTOM", "Custom build", "on request"], ["S900"], ["", "Ask us"], ["TBA"] * 3])
@pytest.mark.parametrize("at", [1, 20])
def test_an_odd_row_says_nothing_of_the_rows_after_it(file, gap, odd, at):
    lines = start_of_passage(file([HEAD, *ROWS[:at], *gap, odd, *ROWS[at:]]), ROWS[-1])
    assert lines[0] == line(HEAD) and set(lines[1:]) <= set(map(line, ROWS))


@pytest.mark.parametrize("odd", [["CUSTOM", "", "on request"], ["S900"]])
def test_an_odd_first_row_is_not_part_of_the_header(file, odd):
    assert start_of_passage(file([HEAD, odd, *ROWS]), ROWS[-1])[1] in map(line, ROWS)


def test_a_row_that_may_be_a_header_is_named(file):
    assert "only text in row 23" in text_and_warning(*file([HEAD, *ROWS[:20], [], ["A", "B", "C"], *ROWS[20:]]))[1]


@pytest.mark.parametrize(
    "second",
    [VANS, [["sku", "name", "rent"], *ROWS[50:]], [["Hire"], ["code", "item", "rent"], *ROWS[50:]]],
    ids=["other columns", "a repeated name", "a title"],
)
def test_a_table_under_another_has_its_own_header(file, second):
    lines = start_of_passage(made := file([HEAD, *ROWS[:50], [], *second]), second[-1])
    assert line(second[len(second[0]) == 1]) in lines and line(HEAD) not in lines and not text_and_warning(*made)[1]


def test_tables_side_by_side_are_read_apart(file):
    rows = [[*left, "", *(VANS[n] if n < len(VANS) else [])] for n, left in enumerate([HEAD, *ROWS])]
    assert start_of_passage(file(rows), ROWS[-1])[0] == line(HEAD)
    assert start_of_passage(file(rows), VANS[-1])[0] == line(VANS[0])


def test_tables_side_by_side_that_may_be_one_are_named(file):
    text, warning = text_and_warning(*file([["a", "b", "", "c", "d"], ["x", "1", "", "y", "2"]]))
    assert text == "| a | b |\n| x | 1 |\n\n| c | d |\n| y | 2 |" and 'an empty column before "c" in row 1' in warning


def test_an_empty_column_before_figures_does_not_part_them_from_their_labels(file):
    rows = [["Item", "Note", "", "Net", "Gross"], ["Rent", "a", "", "5", "6"], ["Fuel", "b", "", "7", "8"]]
    assert text_and_warning(*file(rows)) == ("\n".join(line(row[:2] + row[3:]) for row in rows), "")


@pytest.mark.parametrize("is_merged", [True, False], ids=["merged", "bold"])
def test_a_label_that_the_sheet_marks_holds_for_the_rows_under_it(is_merged):
    book = workbook([HEAD, *ROWS[:3], ["Used"], *ROWS[3:]], *["A5:C5"] * is_merged)
    book.active["A5"].font = Font(bold=not is_merged)
    assert start_of_passage(("a.xlsx", saved(book)), ROWS[-1])[1].startswith("| Used |")


def test_a_stray_quotation_mark_is_named():
    assert "quotation mark in row 2" in text_and_warning("a.csv", 'item,size\nTray,"12 inch\nJug,1 l\n')[1]


def test_a_table_of_texts_under_one_of_prices_has_its_own_header(file):
    staff = [["Staff"], ["name", "role", "town"], ["Ana", "Cook", "Leeds"], ["Bo", "Clerk", "York"]]
    assert "Staff\n| name | role | town |" in text_and_warning(*file([HEAD, *ROWS, [], *staff]))[0]


def test_a_short_list_beside_a_table_is_not_one_of_its_columns(file):
    rows = [[*HEAD, "", "colours"], [*ROWS[0], "", "red"], *ROWS[1:3]]
    assert text_and_warning(*file(rows))[0].endswith(f"{line(ROWS[2])}\n\n| colours |\n| red |")


def test_a_title_that_is_merged_over_two_tables_is_the_title_of_both():
    book = workbook([["Plan"], ["a", "b", "", "c", "d"], ["x", 1, "", "y", 2], ["z", 3]], "A1:E1")
    text = "Plan\n| a | b |\n| x | 1 |\n| z | 3 |\n\nPlan\n| c | d |\n| y | 2 |"
    assert text_and_warning("a.xlsx", saved(book)) == (text, "")


def test_a_row_after_a_gap_that_is_bold_like_the_header_begins_a_table():
    book = workbook([["name", "role"], ["Ana", "Cook"], [], ["office", "town"], ["North", "Leeds"]])
    for cell in (*book.active[1], *book.active[4]):
        cell.font = Font(bold=True)
    assert "| Ana | Cook |\n\n| office | town |" in text_and_warning("a.xlsx", saved(book))[0]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(st.sampled_from(["", "", "a", "b", "7", "1.5"]), min_size=2, max_size=6), max_size=9))
def test_no_layout_loses_a_cell(layout):
    rows = [[cell and f"{n}{at}{cell}" for at, cell in enumerate(row)] for n, row in enumerate(layout, 1)]
    text = text_and_warning("a.csv", "\n".join(map(",".join, rows)))[0]
    assert {cell for row in rows for cell in row if cell} == set(text.replace("|", " ").split())


@pytest.mark.parametrize(("cell", "is_clear"), [("12-14", True), ("Cook", False)])
def test_a_narrower_table_under_a_plain_title_has_its_own_header(file, cell, is_clear):
    rows = [["dept", "team", "plan"], ["Sales", "East", "1"], [], ["Staff"], ["name", "post"], ["Bo", cell]]
    text, warning = text_and_warning(*file(rows))
    assert text.endswith(f"\n\nStaff\n| name | post |\n| Bo | {cell} |")
    assert not warning if is_clear else "title over row 5" in warning
