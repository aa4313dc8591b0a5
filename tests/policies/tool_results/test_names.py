import pytest

from policies.tool_results.names import best_first, names_in, names_in_json, pick
from tests.talk import count, noise


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("See /srv/app/main.py.", "/srv/app/main.py"),
        ('File "src/app/main.py", line 3', "src/app/main.py"),
        ("saved to C:\\new\\report.xlsx today", "C:\\new\\report.xlsx"),
        ("(https://example.com/a?b=1&c=2).", "https://example.com/a?b=1&c=2"),
        ("order ORD-20391, please", "ORD-20391"),
        ("mail ada@example.com!", "ada@example.com"),
        ("call parse_header() first", "parse_header"),
        ("a new HttpClient", "HttpClient"),
        ("订单号是A20391已发货", "A20391"),
        ("已保存到 /数据/报告.xlsx，请查收", "/数据/报告.xlsx"),
        ("\x1b[01;34msrc/lib.rs\x1b[0m", "src/lib.rs"),
        ("pass\\nload_config()", "load_config"),
    ],
)
def test_a_name_is_lifted_whole_and_alone(text, name):
    assert list(names_in(text)) == [name]


def test_prose_quantities_and_tags_hold_no_names():
    assert not names_in(f"{noise(1)} Yes and/or no: 12 items, 3.5 kg, 250ms, 57.9it/s, e.g. a well-known </file_list>")


def test_a_field_shows_that_a_plain_value_is_an_id():
    found = names_in_json({"id": 42, "slug": "teapot", "colour": "green", "seats": 3, "bookings": ["QWERTY"]})
    assert list(found) == ["id=42", "teapot", "QWERTY"]


def test_values_rank_above_the_names_of_their_fields():
    assert best_first(names_in_json({"ship_to": "depot_771204"})) == ["depot_771204", "ship_to"]


def test_names_near_the_topic_come_first():
    names = names_in("lib/a.py lib/invoice_totals.py lib/b.py")
    assert best_first(names, frozenset({"invoice", "lib"}))[0] == "lib/invoice_totals.py"


def test_a_sampled_text_gives_its_two_ends_and_no_half_names():
    ids = [f"ticket_{n:07}" for n in range(60_000)]
    assert {ids[0], ids[-1]} <= set(names_in(" ".join(ids))) < set(ids)


def test_picked_names_fit_their_room():
    picked = pick([f"ticket_{n}" for n in range(100)], 50, count)
    assert 40 < count(" " + " ".join(picked)) <= 50
