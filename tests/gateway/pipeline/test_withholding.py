"""Old media and another provider's reasoning never leave a session stuck."""

import base64
import gc
import struct
from itertools import pairwise

import pytest

from policies.layers.plan_input import PlanInput
from tests.rig import completion, error, eventually
from tests.talk import chatter, noise, tool_step, turn, user

LINK = "https://files.example/signed.png"


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def photo(n, size=40_000, text="Look."):
    return user([{"type": "text", "text": text}, image(f"data:image/png;base64,{n:04}" + "A" * size)])


def png(width, height):
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", width, height) + bytes(60)
    return image("data:image/png;base64," + base64.b64encode(header).decode())


def refusing(upstream, is_refused, status):
    upstream.script += [lambda _: error(status) if is_refused(upstream.last) else completion()] * 100


async def test_an_expired_link_costs_one_retry_and_later_images_stay(serve, upstream):
    gateway = await serve(history="gateway")
    await gateway.chat([user([{"type": "text", "text": "My lamp."}, image(LINK)])])
    await gateway.chat([photo(1)])
    refusing(upstream, lambda got: image(LINK) in got.messages[0]["content"], 400)
    for expected in (4, 5):
        received = await (await serve(history="gateway")).chat([user("How much?")])
        assert (len(upstream.chats), "image removed" in received.text, photo(1) in received.messages) == (
            expected,
            True,
            True,
        )
        assert (await gateway.snapshot(received))["sent"] == received.body


async def test_an_error_with_another_cause_costs_no_image(serve, upstream):
    gateway = await serve()
    await gateway.chat([photo(1)])
    upstream.script += [error(400, "bad temperature"), error(400, "bad temperature")]
    assert (await gateway.send([user("a")])).problem == "bad temperature"
    assert (await gateway.chat([user("a")])).messages[0] == photo(1)


async def test_a_link_that_the_client_sends_itself_is_the_clients_to_mend(serve, upstream):
    upstream.script.append(error(400))
    answer = await (await serve()).send([*turn([image(LINK)]), user("a")])
    assert (answer.status, len(upstream.chats)) == (400, 1)


@pytest.mark.parametrize(("top", "refusals"), [({"models": {"gpt-4o": {"max_request": 200_000}}}, 0), ({}, 3)])
async def test_photos_stay_within_the_providers_bytes_and_the_prefix_mostly_holds(serve, upstream, top, refusals):
    gateway, history, answered = await serve(top), [], []
    refusing(upstream, lambda got: len(got.raw) > 200_000, 413)
    for n in range(12):
        answered.append((await gateway.chat([*history, photo(n)])).messages)
        assert answered[-1][-1] == photo(n)
        history += turn(photo(n)["content"])
    assert len(upstream.chats) - 12 <= refusals
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(answered)) <= 3


@pytest.mark.both_stores
async def test_an_image_is_stored_once_however_many_threads_hold_it(serve):
    gateway = await serve(history="client")
    for n in range(5):
        received = await gateway.chat([*turn(f"Opening {n}"), photo(0)])
    assert (await (await serve()).snapshot(received))["received"] == received.body
    [(shells,)], [(texts,)] = [
        await gateway.sql(f"SELECT sum(length({c})) FROM {t}") for c, t in (("shell", "messages"), ("text", "texts"))
    ]
    assert 40_000 < shells + texts < 70_000


async def test_held_images_count_against_the_cache_and_old_ones_leave_it(serve):
    gateway = await serve({"server": {"cache": "2MB"}}, budget=5000, history="gateway")
    for n in range(30):
        received = await gateway.chat([photo(n, 100_000, f"Photo {n}.")])
    [cached] = gateway.runtime.cache._sessions.values()
    held = sum(len(str(message.raw)) for branch in cached.branches for message in branch.thread)
    assert (len(cached.branches[0].thread), held < 600_000) == (60, True)
    assert (await gateway.snapshot(received))["sent"] == received.body
    fresh = await (await serve(extends="full", summary=None, history="gateway")).chat([user("All of them?")])
    assert fresh.messages[0] == photo(0, 100_000, "Photo 0.")


async def test_stored_reasoning_goes_only_to_the_provider_that_wrote_it(serve, upstream):
    gateway = await serve(history="gateway")

    async def replies_sent(model, **reply):
        upstream.script.append(completion(**reply))
        received = await gateway.chat([user("Go on.")], model=model)
        return [message.get("reasoning_content") for message in received.messages[1::2]]

    await replies_sent("deepseek-reasoner", reasoning_content="Hm.")
    assert await replies_sent("deepseek-chat", reasoning_content="") == ["Hm."]
    assert await replies_sent("deepseek-chat") == ["Hm.", ""]
    assert await replies_sent("mistral-large") == [None] * 3
    assert await replies_sent("mistral-large") == [None] * 4
    assert await replies_sent("deepseek-chat") == [""] * 5


@pytest.mark.parametrize(("field", "key"), [("thinking_blocks", "thinking"), ("reasoning_details", "text")])
async def test_reasoning_counts_once_in_whichever_fields_it_comes(serve, field, key):
    gateway, sizes = await serve(), []
    for fields in ({}, {field: [{key: noise(0, 500)}]}, {field: [{key: noise(0, 500)}], "reasoning": noise(0, 500)}):
        received = await gateway.chat([user("Go."), *tool_step("a", **fields)], session=None)
        sizes.append(int(received.answer.headers["x-context-tokens-sent"]))
    assert sizes[0] + 500 < sizes[1] == sizes[2]


def thoughtful(turns):
    return [m | {"reasoning_content": noise(n, 500)} if n % 2 else m for n, m in enumerate(chatter(turns))] + [
        user("a")
    ]


async def test_old_reasoning_that_a_template_drops_is_sent_and_not_counted(serve):
    gateway, history = await serve(budget=3000), thoughtful(10)
    assert (await gateway.chat(history, model="Qwen/Qwen3-8B")).messages == history
    kept = {"chat_template_kwargs": {"preserve_thinking": True}}
    assert len((await gateway.chat(history, model="Qwen/Qwen3-8B", session="t", **kept)).messages) < len(history)


async def test_usage_shows_that_an_unknown_model_drops_old_reasoning(serve, upstream):
    gateway, history = await serve(budget=4000), thoughtful(4)
    upstream.script.append(completion(usage={"prompt_tokens": 500}))
    assert "truncated" not in (await gateway.snapshot(await gateway.chat(history, model="local")))["flags"]
    assert (await gateway.chat(thoughtful(10), model="local")).messages == thoughtful(10)


@pytest.mark.parametrize(
    ("part", "tokens"), [(png(4000, 3000), 4784), (png(1400, 1400), 2500), (png(90, 90), 1445), (image(LINK), 4784)]
)
async def test_claude_is_charged_for_an_image_by_its_size(serve, part, tokens):
    gateway = await serve()
    answers = [await gateway.send([user([part])], model=model, session=None) for model in ("claude-opus-5", "gpt-4o")]
    claude, other = (int(answer.headers["x-context-tokens-sent"]) for answer in answers)
    assert claude - other == tokens - 1445


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
async def test_an_output_limit_as_large_as_the_window_is_fitted_to_it(serve, name):
    gateway, history = await serve({"models": {"local": {"context_window": 32_768}}}), [*chatter(150), user("a")]
    received = await gateway.chat(history, model="local", **{name: 32_000})
    prompt = int(received.answer.headers["x-context-tokens-sent"])
    assert received.messages == history and 8000 < received.body[name] < 32_768 - prompt
    assert (await gateway.chat([user("a")], model="local", session="t", **{name: 32_000})).body[name] == 32_000


async def test_a_request_leaves_nothing_for_the_cycle_collector_to_free(serve):
    gateway, history = await serve(budget=1500), [*turn("My locker is 7731."), *chatter(30)]
    gc.collect()
    gc.disable()
    try:
        for question in ("Which is my locker?", "Which lamp was it?"):
            await gateway.chat([*history, user(question)])
        await eventually(lambda: not any(isinstance(found, PlanInput) for found in gc.get_objects()), 5)
    finally:
        gc.enable()
