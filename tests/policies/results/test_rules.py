import json

import pytest
from pydantic import ValidationError

from policies.results.rules import applied, rule_for
from policies.schema.tool_results import ToolRule

ORDER = {"id": "A1", "customer": {"name": "李雷", "age": 30}, "items": [{"sku": "x", "n": 1}, {"sku": "y", "n": 2}]}


def test_fields_are_kept_through_objects_and_arrays():
    text = applied(ToolRule(fields=["id", "customer.name", "items.sku", "absent"]), json.dumps([ORDER]))
    assert text == '[{"id":"A1","customer":{"name":"李雷"},"items":[{"sku":"x"},{"sku":"y"}]}]'


def test_a_star_stands_for_any_field():
    cards = {"c1": {"brand": "visa", "pan": "1"}, "c2": {"brand": "amex", "pan": "2"}}
    assert applied(ToolRule(fields="*.brand"), json.dumps(cards)) == '{"c1":{"brand":"visa"},"c2":{"brand":"amex"}}'


def test_a_record_without_the_fields_stays_whole_among_the_others():
    assert applied(ToolRule(fields="id"), '[{"id":1,"a":2},{"next":"p2"}]') == '[{"id":1},{"next":"p2"}]'


def test_a_template_gives_one_line_for_each_record():
    rule = ToolRule(template="{id} for {customer.name}: {items.sku}")
    assert applied(rule, json.dumps([ORDER, {**ORDER, "id": "B\n{id}"}])) == "A1 for 李雷: x, y\nB {id} for 李雷: x, y"


def test_fields_stand_in_when_the_template_cannot_be_filled():
    assert applied(ToolRule(template="{absent}", fields="id"), json.dumps(ORDER)) == '{"id":"A1"}'


@pytest.mark.parametrize("rule", [ToolRule(fields="id"), ToolRule(template="order {id}")])
@pytest.mark.parametrize(
    "text",
    [
        "Error: no such order",
        "",
        "[]",
        '{"id": "A1", "cut off',
        '{"other": 1}',
        '{"id": "A1", "error": {"code": 7}}',
        '{"id": "A1", "success": false, "message": "locked"}',
        '{"id": "A1", "status": 503}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_a_result_that_the_rule_does_not_suit_is_left_alone(rule, text):
    assert applied(rule, text) is None


def test_an_empty_error_field_is_no_error():
    assert applied(ToolRule(fields="id"), '{"id": 1, "error": null, "status": 200}') == '{"id":1}'


def test_a_tools_own_name_wins_over_an_earlier_glob():
    rules = {"get_*": ToolRule(fields="a"), "get_order": ToolRule(fields="b")}
    assert [rule_for(name, rules) for name in ("get_user", "get_order", "put")] == [*rules.values(), None]


@pytest.mark.parametrize("rule", [{"fields": "a..b"}, {"fields": "a[].b"}, {"template": "a\nb"}, {"template": "{id"}])
def test_a_miswritten_rule_is_refused(rule):
    with pytest.raises(ValidationError):
        ToolRule(**rule)
