import json

import pytest
from pydantic import ValidationError

from policies.schema.tool_results import ToolResultsSettings, ToolRule
from policies.tool_results.rules import applied

ORDER = {"id": "A1", "customer": {"name": "李雷", "age": 30}, "items": [{"sku": "x", "n": 1}, {"sku": "y", "n": 2}]}


def test_fields_are_kept_through_objects_and_arrays():
    text = applied(ToolRule(fields=["id", "customer.name", "items.sku", "absent"]), json.dumps([ORDER]))
    assert text == '[{"id":"A1","customer":{"name":"李雷"},"items":[{"sku":"x"},{"sku":"y"}]}]'


def test_a_star_stands_for_any_field():
    cards = {"c1": {"brand": "visa", "pan": "1"}, "c2": {"brand": "amex", "pan": "2"}}
    assert applied(ToolRule(fields="*.brand"), json.dumps(cards)) == '{"c1":{"brand":"visa"},"c2":{"brand":"amex"}}'


def test_a_record_without_the_fields_is_emptied_unless_it_reports_an_error():
    text = '[{"id":1,"a":2},{"b":"long"},{"error":"gone"},null]'
    assert applied(ToolRule(fields="id"), text) == '[{"id":1},{},{"error":"gone"},null]'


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
    found = ToolResultsSettings(tools=rules).forming
    assert [found(name) for name in ("get_user", "get_order", "put")] == [*rules.values(), None]


def test_a_rule_that_only_says_what_to_keep_hides_no_glob():
    settings = ToolResultsSettings(tools={"read_file": ToolRule(keep="latest"), "read_*": ToolRule(shorten=False)})
    assert (settings.forming("read_file").shorten, settings.keeping("read_file").keep) == (False, "latest")


@pytest.mark.parametrize("rule", [{"fields": "a..b"}, {"fields": "a[].b"}, {"template": "a\nb"}, {"template": "{id"}])
def test_a_miswritten_rule_is_refused(rule):
    with pytest.raises(ValidationError):
        ToolRule(**rule)


@pytest.mark.parametrize("rule", [ToolRule(fields=["total", "items.sku"]), ToolRule(template="{total} found")])
@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ('{"total":0,"items":[],"code":429,"msg":"请求过于频繁"}', True),
        ('{"total":3,"code":"-1","message":"stale"}', True),
        ('{"total":3,"errorCode":"THROTTLED","errorMsg":"slow down"}', True),
        ('{"total":0,"items":[],"meta":{"reason":"index offline"}}', True),
        ('{"total":0,"items":[],"code":0,"msg":"ok"}', False),
        ('{"total":3,"code":10000,"msg":"查询成功"}', False),
        ('{"total":3,"code":200,"msg":"three found"}', False),
        ('{"total":3,"code":415}', False),
    ],
)
def test_an_error_never_reads_as_no_results(rule, text, is_error):
    assert (applied(rule, text) is None) == is_error


@pytest.mark.parametrize("number", ["12345678901234567890.10", "19.90", "1E+3", "0.00001", "1e999", "2.5", "9" * 30])
@pytest.mark.parametrize("name", ["x", "\\ud83d"])
def test_numbers_stay_as_they_were_written(number, name):
    text = f'{{"n":[{number}],"name":"{name}","other":1}}'
    assert applied(ToolRule(fields=["n", "name"]), text) == f'{{"n":[{number}],"name":"{name}"}}'
    assert applied(ToolRule(template="{n}"), text) == f"[{number}]"
