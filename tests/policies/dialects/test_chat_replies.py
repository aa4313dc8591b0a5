import json
import random

import pytest

from policies.dialects.chat.replies import ChatReplyReader
from policies.dialects.chat.splicing import ChatSplicer
from tests.rig import DONE, event


@pytest.mark.parametrize("seed", range(20))
def test_a_finish_is_seen_in_the_chunk_that_completes_it_however_the_stream_is_written_and_cut(seed):
    rng, reader = random.Random(seed), ChatReplyReader()
    pieces = rng.choices(["好", "data: ", '"finish_reason": null', "\n\n"], k=150)
    last = {"finish_reason": "stop", "index": 0, "delta": {"content": "data: end"}}
    finish = b"data: " + json.dumps({"choices": [last]}, separators=(",", rng.choice([":", " : "]))).encode() + b"\n\n"
    events = [*(event({"content": piece}) for piece in pieces), finish, DONE]
    whole, finished_at = b"".join(events), len(b"".join(events[:-1])) - 1
    between = [len(b"".join(events[:n])) for n in range(1, len(events) + 1)]
    within = [*rng.sample(range(1, len(whole)), 20), whole.index(b"data: end"), whole.index(b"stop")]
    start = 0
    for end in sorted({*rng.sample(between, 140), *rng.sample(within, 11), len(whole)}):
        reader.feed(whole[start:end])
        assert reader.complete == (end >= finished_at)
        start = end
    assert reader.reply()[0]["content"] == "".join(pieces) + "data: end"


SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
FIRST, SECOND = ({"id": id, "type": "function", "function": {"name": "lookup", "arguments": "{}"}} for id in "ab")


@pytest.mark.parametrize("is_spliced", [False, True])
@pytest.mark.parametrize(
    "pieces",
    [
        [FIRST | {"index": 0}, SIGNATURE, SECOND | {"index": 1}],
        [FIRST, SIGNATURE, SECOND],
        [SIGNATURE, FIRST | {"index": 0}, SECOND | {"index": 1}],
        [FIRST | {"index": 0}, SECOND | {"index": 1}, SIGNATURE | {"id": "a"}],
        [FIRST | {"index": 0}, SIGNATURE | {"function": {"arguments": ""}}, SECOND | {"index": 0}],
    ],
)
def test_a_signature_with_no_index_joins_its_call(pieces, is_spliced):
    streamed, reader = b"".join(event({"tool_calls": [piece]}) for piece in pieces), ChatReplyReader()
    streamed += event(finish="tool_calls")
    reader.feed(ChatSplicer("recall").feed(streamed) if is_spliced else streamed)
    assert reader.reply()[0]["tool_calls"] == [FIRST | SIGNATURE, SECOND]
