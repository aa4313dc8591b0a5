import ast
from pathlib import Path

import pytest

import policies
from policies.text.jsontext import dumps, loads
from policies.text.tokens import clip
from tests.talk import assistant, count, thread, tool_step, turn, user


def test_a_messages_id_ignores_what_clients_add_on_the_way_back_and_its_form_does_not():
    marked = [{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]
    plain = thread([user("hi"), assistant("yes")])[-1]
    echoed = thread([user(marked), {**assistant("yes"), "refusal": None, "annotations": [], "tool_calls": None}])[-1]
    assert plain.id == echoed.id
    assert plain.form != echoed.form


def test_an_edit_changes_the_id_of_every_later_message():
    first, second = thread([*turn("a"), *turn("b"), *turn("c")]), thread([*turn("a"), *turn("B"), *turn("c")])
    assert [x.id == y.id for x, y in zip(first, second, strict=True)] == [True, True, False, False, False, False]


def test_calls_and_images_are_part_of_the_meaning():
    def image(url):
        return [user([{"type": "image_url", "image_url": {"url": url}}])]

    threads = [image("a"), image("b"), tool_step("x", arguments={"n": 1})[:1], tool_step("x", arguments={"n": 2})[:1]]
    assert len({thread(raws)[0].id for raws in threads}) == 4


def test_base64_is_priced_by_kind_as_a_part_and_counted_as_text():
    data = "data:image/png;base64," + "iVBORw0K" * 20_000
    assert thread([user([{"type": "image_url", "image_url": {"url": data}}])])[0].tokens < 1500
    assert thread([user(data)])[0].tokens > 50_000


def test_reasoning_that_is_sent_back_counts():
    plain, thinking = thread([assistant("yes")])[0], thread([{**assistant("yes"), "reasoning_content": "hm " * 99}])[0]
    assert thinking.tokens > plain.tokens + 99


@pytest.mark.parametrize("text", ["word " * 500, "长句子。" * 500, "a" * 100_000], ids=["words", "chinese", "run"])
@pytest.mark.parametrize("tail", [False, True])
def test_clipped_text_is_within_its_tokens(text, tail):
    piece = clip(text, 50, count, tail=tail)
    assert 25 < count(piece) <= 50
    assert text.endswith(piece) if tail else text.startswith(piece)


@pytest.mark.parametrize("written", [b'["\\ud83d",123456789012345678901234567890]', b"[-98765432109876543210987]"])
def test_json_keeps_lone_surrogates_and_big_integers(written):
    assert dumps(loads(written)) == written


@pytest.mark.parametrize("written", [b"[NaN]", b"[1e999]", b'["\xff"]', b""])
def test_what_could_not_be_written_back_is_not_json(written):
    with pytest.raises(ValueError):
        loads(written)


def test_the_policies_package_imports_nothing_that_does_io():
    forbidden = {"gateway", "os", "time", "pathlib", "socket", "asyncio", "aiohttp", "sqlalchemy", "random", "tiktoken"}
    for path in Path(policies.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert not forbidden & {name.partition(".")[0] for name in names}, path
