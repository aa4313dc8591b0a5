"""A reply reads the same however its bytes arrive, and nothing that a message or a reply holds fails a reader."""

import json
import random
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.dialects.base import InvalidRequest
from policies.dialects.content import Prepend, RemoveMedia, RemoveReasoning, SetText
from policies.dialects.dialect import Contents
from policies.dialects.known import DIALECTS
from tests.providers import Call, Messages, Responses
from tests.talk import count, user

_NAMES = """type role content text output id call_id tool_use_id input arguments item response delta index message usage
error content_block source caller status summary citations gateway_item tools result"""
_WORDS = """user assistant system message text input_text reasoning function_call function_call_output shell_call_output
computer_call_output item_reference agent_message tool_use tool_result thinking image input_image document
response.output_item.done response.completed content_block_start content_block_delta message_start message_delta"""
NAMES, WORDS = _NAMES.split(), _WORDS.split()
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from([*WORDS, "", "a longer text\nof two lines"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
    max_leaves=8,
)
TYPED = st.builds(
    dict.__or__,
    st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3),
    st.fixed_dictionaries({"type": st.sampled_from(WORDS)}),
)
MESSAGES = st.builds(
    dict.__or__,
    TYPED,
    st.fixed_dictionaries(
        {},
        optional={"role": st.sampled_from(WORDS[:3]), "call_id": st.just("c"), "content": st.lists(TYPED, max_size=3)},
    ),
)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", [Responses, Messages])
def test_a_stream_in_any_pieces_gives_the_reply_that_came_whole(kind, seed):
    provider, rng = kind(SimpleNamespace(paths={})), random.Random(seed)
    whole = provider.reply(provider.request([user("Hi.")]), ["你好\u2028😀", Call(arguments={"a": [1]}), Call()], 0)
    provider.replies.append(whole)
    data = b"".join(provider.events(whole)).replace(b"\n", rng.choice([b"\n", b"\r\n"]))
    reader, ends = DIALECTS[kind.name].replies.reader(1), sorted(rng.sample(range(len(data)), 200))
    for start, end in zip([0, *ends], [*ends, len(data)], strict=True):
        reader.feed(data[start:end])
    assert (reader.complete, reader.reply(), reader.id) == (True, provider.said(), whole["id"])
    assert (reader.usage.prompt, reader.usage.completion) == (whole["usage"]["input_tokens"], 5)


def test_claudes_prompt_is_counted_with_its_cache():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 97, "output_tokens": 5}
    (reader := DIALECTS["messages"].replies.reader(1)).read_whole(json.dumps({"usage": usage}).encode())
    assert (reader.usage.prompt, reader.usage.cached, reader.usage.cache_write) == (1000, 900, 97)


@pytest.mark.parametrize("name", ["responses", "messages"])
@settings(max_examples=150, derandomize=True, deadline=None)
@given(events=st.lists(TYPED, max_size=4))
def test_no_event_fails_a_reader(name, events):
    reader = DIALECTS[name].replies.reader(1)
    for event in events:
        reader.feed(b"data: %b\n\n" % json.dumps(event).encode())
    assert len(Contents(DIALECTS[name], reader.reply())[:]) == len(reader.reply())
    for choice in reader.choices():
        DIALECTS[name].read_choice(choice)


@pytest.mark.parametrize("name", ["responses", "messages"])
@settings(max_examples=300, derandomize=True, deadline=None)
@given(raw=MESSAGES)
def test_a_message_is_refused_or_can_be_counted_edited_and_stored_exactly(name, raw):
    dialect = DIALECTS[name]
    with suppress(InvalidRequest):
        content = Contents(dialect, [raw])[0]
        edits = [RemoveMedia(), RemoveReasoning(), SetText("x"), *([SetText("x", 0)] if content.results else ())]
        for edit in (*edits, *([Prepend("x")] if content.role == "user" else ())):
            assert content.edited(edit).tokens(count) >= 0
        dialect.messages.marked(raw, {}), dialect.messages.arranged([raw])
        assert dialect.messages.unpack(json.dumps(dialect.messages.pack(raw, str)), content.text, {}) == raw
