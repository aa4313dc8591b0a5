import json
import random

import pytest

from gateway.sessions.resent_body import continued, opening_of
from tests.talk import chatter, turn, user

HISTORY = chatter(40)


@pytest.mark.parametrize("seed", range(20))
def test_a_continued_body_parses_as_the_whole_would(seed):
    rng = random.Random(seed)
    style = {"indent": rng.choice([None, 2]), "ensure_ascii": rng.choice([True, False]), "sort_keys": seed % 2}
    messages, opening = list(HISTORY), None
    for n in range(4):
        messages += turn(rng.choice(['"]}', "你好", "\\"]), "]")[: rng.randrange(3)] * 2
        body = {"messages": messages, "model": "m", "seed": 2**70 + n, "tools": [{"messages": [user("a")]}]}
        data = json.dumps(body, **style).encode()
        parsed, opening = (
            continued(data, opening) if n else (body, opening_of(data, {"messages": list(messages)}, "messages"))
        )
        assert parsed == json.loads(data)
        assert opening.messages == messages


@pytest.mark.parametrize(
    "ending",
    [b'], "messages": [{"role": "user"}]}', b'], "messages": 7}', b", ]}", b"]", b', {"content": "\\ud83d"}]}'],
)
def test_anything_doubtful_is_left_to_the_full_parser(ending):
    data = json.dumps({"messages": HISTORY}).encode()
    assert continued(data[:-2] + ending, opening_of(data, {"messages": HISTORY}, "messages")) is None


def test_an_edit_or_a_copy_of_the_messages_elsewhere_gives_no_short_cut():
    data = json.dumps({"messages": HISTORY}).encode()
    assert continued(data.replace(b"lamp", b"lump", 1), opening_of(data, {"messages": HISTORY}, "messages")) is None
    assert (
        opening_of(json.dumps({"copy": HISTORY, "messages": HISTORY}).encode(), {"messages": HISTORY}, "messages")
        is None
    )
