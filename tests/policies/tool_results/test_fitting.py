import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.text.fitting import head_and_tail
from policies.tool_results.shorten import by_kind
from tests.talk import count, noise


def fitted(text, tokens=600, sought=(), topic=()):
    short = by_kind(text, tokens, count, sought, frozenset(topic))
    assert count(short) <= tokens
    return short


def log(length=3000):
    return [f"INFO {noise(n, 6)}" for n in range(length)]


@pytest.mark.parametrize(
    "error",
    [
        "ERROR disk 4 is read-only",
        "src/a.c:3:1: error: expected ';'",
        'level=error msg="lost lease"',
        "ValueError: bad width",
        "E   assert 3 == 4",
        "错误：数据库连接超时",
    ],
)
def test_a_log_keeps_its_head_its_tail_and_its_error(error):
    lines = log()
    lines[1700] = error
    short = fitted("\n".join(lines))
    assert {lines[0], lines[1699], error, lines[1701], lines[-1]} <= set(short.splitlines())
    assert "left out" in short and count(short) > 500


def test_a_repeated_error_does_not_crowd_out_a_rare_one():
    lines = [f"12:{n:04} ERROR retry {n} timed out" for n in range(3000)]
    lines[1234] = "12:1234 ERROR the certificate has expired"
    assert lines[1234] in fitted("\n".join(lines))


def test_an_error_is_found_inside_one_endless_line():
    assert "FATAL out of inodes" in fitted(f"{noise(1, 9000)} FATAL out of inodes {noise(2, 9000)}")


def test_source_keeps_its_outline_and_the_body_that_was_asked_about():
    functions = [f"def stage_{n}x(rows):\n" + f"    rows = '{noise(n, 5)}'\n" * 12 for n in range(40)]
    short = fitted("".join(functions), 1500, sought=["stage_21x"])
    assert functions[21] in short
    assert all(f"stage_{n}x" in short for n in range(40))


def test_a_listing_keeps_the_paths_near_the_task():
    paths = [f"/srv/shop/{noise(n, 1)[:-1]}/part{n}.py" for n in range(2000)]
    paths[900] = "/srv/shop/billing/refunds.py"
    assert paths[900] in fitted("\n".join(paths), topic=["refunds", "shop"])


def test_json_keeps_its_shape_and_counts_what_is_missing():
    rows = [{"id": f"R{n:05}", "status": "ok", "note": noise(n, 8)} for n in range(2000)]
    rows[700]["status"] = "failed"
    short = json.loads(fitted(json.dumps({"page": 1, "rows": rows, "next": "cursor9"}), sought=["R01500"]))
    *kept, marker = short.pop("rows")
    assert short == {"page": 1, "next": "cursor9"}
    assert all(rows[n] in kept for n in (0, 700, 1500, 1999))
    assert f"{2000 - len(kept):,} items left out" in marker and f"R{len(kept):05}" in marker


def test_a_log_inside_json_keeps_its_error():
    lines = log()
    lines[1700] = "ERROR disk 4 is read-only"
    short = json.loads(fitted(json.dumps({"stdout": "\n".join(lines), "exit_code": 1})))
    assert lines[1700] in short["stdout"] and short["exit_code"] == 1


def test_json_that_fits_without_its_indentation_loses_nothing():
    value = {"rows": [{"n": 2**70 + n, "城市": "北京"} for n in range(20)]}
    assert json.loads(fitted(json.dumps(value, indent=8))) == value


JSON = st.recursive(
    st.none() | st.integers() | st.text().map(lambda text: text * 30),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=30,
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(JSON) | st.dictionaries(st.text(), JSON), st.integers(20, 300))
def test_json_is_valid_at_any_size(value, tokens):
    assert type(json.loads(fitted(json.dumps(value), tokens))) is type(value)


@pytest.mark.parametrize("unit", [" ", "a", "\n", "\0", "\ud83d", "[", "/a.b", "错", "ERROR ", "\x1b["], ids=ascii)
def test_any_text_fits_and_little_of_it_is_counted(unit):
    text, counted = unit * 300_000, []

    def counting(piece):
        counted.append(len(piece))
        return count(piece)

    for short in (by_kind(text, 200, counting, (), frozenset()), head_and_tail(text, 200, counting)):
        assert count(short) <= 200 and "left out" in short
    assert sum(counted) < 60_000


def test_shortened_json_keeps_its_numbers_as_written():
    record = '{"price":19.90,"sum":12345678901234567890.10}'
    assert record in fitted(f"[{','.join([record] * 900)}]")


def test_chinese_trouble_is_kept_beside_repeated_english_errors():
    lines = log()
    lines[::50] = [f"ERROR request {n} was dropped by the upstream load balancer" for n in range(60)]
    lines[1717] = "连接数据库超时"
    assert lines[1717] in fitted("\n".join(lines))
