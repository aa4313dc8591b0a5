import json

import pytest

from gateway.snapshots.queries import SessionFilter, sampled_snapshots
from tests.rig import error
from tests.talk import chatter, user


@pytest.mark.both_stores
async def test_a_sample_is_drawn_at_random_from_the_answered_requests_that_were_asked_for(serve, upstream):
    gateway = await serve()
    await gateway.play(chatter(6))
    await gateway.chat([user("Hello")], session="other")
    upstream.script.append(error(500))
    await gateway.send([*chatter(6), user("More")])
    draws = [await sampled_snapshots(gateway.runtime.store.database, SessionFilter("s"), 3) for _ in range(40)]
    assert {len({row["id"] for row in rows}) for rows in draws} == {3}
    assert {(row["session_id"], row["turn"]) for rows in draws for row in rows} == {("s", n) for n in range(1, 7)}


async def test_a_sample_is_exported_with_what_the_model_saw_and_said(serve, upstream):
    gateway = await serve()
    await gateway.play(history := chatter(5))
    rows = [json.loads(line) for line in (await gateway.cli("logs", "--sample", 2, "--since", "1h")).splitlines()]
    assert len(rows) == 2
    for row in rows:
        assert row["sent"] == upstream.chats[row["turn"] - 1].body
        assert row["reply"] == history[2 * row["turn"] - 1]
