import json
import logging

import pytest

from gateway.core.logs import LineFormatter


def line(logger, message, *arguments, as_json=True, **fields):
    record = logging.makeLogRecord({"name": logger, "msg": message, "args": arguments, "levelname": "ERROR", **fields})
    return LineFormatter(as_json=as_json).format(record)


def test_an_exception_is_logged_by_its_kind_and_place_and_not_by_what_it_quotes():
    with pytest.raises(ValueError, match="Zebediah") as caught:
        int("Zebediah")
    written = line("gateway.core.tasks", "failed", exc_info=(caught.type, caught.value, caught.tb))
    assert json.loads(written)["error"] == "ValueError" and __file__ in written and "Zebediah" not in written


@pytest.mark.parametrize(
    "logged",
    [
        ("LiteLLM", "Could not convert Zebediah"),
        ("py.warnings", "%s", "UserWarning: unexpected value Zebediah"),
        ("asyncio", "Task exception was never retrieved\nfuture: ValueError: Zebediah"),
        ("asyncio", "Exception in callback answer('Zebediah')"),
        ("uvicorn.error", "Bad request from %s", "Zebediah"),
    ],
)
def test_a_librarys_line_says_where_it_came_from_and_quotes_nothing(logged):
    written = line(*logged, body="Zebediah")
    assert json.loads(written)["logger"] == logged[0] and "Zebediah" not in written


def test_the_servers_own_numbers_are_kept():
    assert json.loads(line("uvicorn.error", "Cancelled %s tasks", 3))["event"] == "Cancelled 3 tasks"


@pytest.mark.parametrize("as_json", [True, False])
def test_a_field_can_neither_start_a_line_nor_steer_a_terminal(as_json):
    assert line("gateway.requests", "request", as_json=as_json, model="a\n\x1b[2J\ud83d").isprintable()
