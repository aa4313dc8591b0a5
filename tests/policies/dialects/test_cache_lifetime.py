import pytest

from policies.dialects.cache_lifetime import marked_lifetime
from tests.talk import chatter


def block(**ttl):
    return {"type": "text", "text": "Hi.", "cache_control": {"type": "ephemeral", **ttl}}


@pytest.mark.parametrize(
    ("body", "lifetime"),
    [
        ({"messages": chatter(20)}, ""),
        ({"messages": [*chatter(20), {"role": "user", "content": [block(ttl="1h")]}]}, "1h"),
        ({"system": [block(ttl="1h")], "messages": chatter(20)}, "1h"),
        ({"system": [block(ttl="1h")], "messages": [{"role": "user", "content": [block()]}]}, "5m"),
        ({"messages": [{"role": "system", "content": [block()]}, *chatter(20)]}, "5m"),
        ({"cache_control": {"type": "ephemeral", "ttl": "1h"}, "messages": []}, "1h"),
        ({"prompt_cache_options": {"ttl": "12h"}, "input": "Hi."}, "12h"),
        ({"prompt_cache_retention": "24h", "input": "Hi."}, "24h"),
        ({"prompt_cache_retention": "in_memory"}, ""),
        ({"prompt_cache_options": {"ttl": ["12h"]}, "system": 5, "messages": [None]}, ""),
    ],
)
def test_the_last_mark_gives_the_lifetime(body, lifetime):
    assert marked_lifetime(body) == lifetime
