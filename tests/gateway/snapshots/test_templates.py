import json

import pytest

from gateway.snapshots import format_0001
from gateway.snapshots.templates import filled, template_of
from policies.dialects.cache_marks import CachePlaces, with_cache_control
from policies.dialects.content import Prepend
from policies.dialects.known import CHAT
from policies.text.reasons import involves
from tests.talk import noise, user

BLOCK = f"<summary>{noise(0)}</summary>\n\n"
PHOTO = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5000}}
SOURCES = [user(noise(1)), user(""), user(None), user(BLOCK), user([PHOTO, {"type": "text", "text": noise(2)}])]


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_a_template_gives_back_what_was_sent_and_repeats_none_of_its_text(source):
    sent = CHAT.messages.apply(source, Prepend(BLOCK))
    [marked] = with_cache_control(CHAT, [sent], {}, CachePlaces([(0, True)], 0, 0), translated=False)
    templates = json.dumps(template_of(sent, source, BLOCK)), json.dumps(template_of(marked, sent))
    assert filled(templates[0], source, BLOCK) == sent != marked == filled(templates[1], sent)
    assert max(map(len, templates)) < 400


def test_snapshots_of_the_first_format_keep_their_marks():
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    messages = [user("a"), user("b"), user([{"type": "text", "text": "c", **mark}])]
    found = format_0001.with_cache_marks(messages, [(0, "message", "1h"), (1, "part", "1h"), (2, "nothing", None)])
    assert found == [
        user("a") | mark,
        user([{"type": "text", "text": "b", **mark}]),
        user([{"type": "text", "text": "c"}]),
    ]


def test_sentences_of_the_first_format_read_the_same_and_have_the_codes_that_are_acted_on():
    retry = "a retry, which replaces its first attempt; started afresh after idle_timeout"
    for sentence in (
        retry,
        "left the window when the budget was reached",
        "x-task-id marks a client that resends its history",
    ):
        assert str(format_0001.as_reason(sentence)) == sentence != format_0001.as_reason(sentence)
    assert involves(format_0001.as_reason(retry), "idle_timeout")
