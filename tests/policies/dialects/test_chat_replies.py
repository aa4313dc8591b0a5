import json
import random

import pytest

from policies.dialects.chat.replies import ChatReplyReader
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
