"""Writes a store of the current format, with what it showed, for every later version to open. Run it with pytest."""

import json
from pathlib import Path

from gateway.store.upgrade import VERSION_TABLE, formats
from tests.documents import TONER, upload
from tests.rig import completion
from tests.stock import POLICY, contents, pin, stock
from tests.talk import chatter, tool_step, user


async def test_record_a_store_of_this_format(serve, upstream, responses, messages):
    gateway = await serve(**POLICY, knowledge={"collections": ["manual"]}, past_chats={"share": 0.1})
    await upload(gateway)
    await stock(gateway, "Ann")
    await pin(gateway, "Ann lives in Leeds.", user="ann")
    for text in ("我的储物柜是 7731 号。", TONER):
        upstream.script.append(completion("好的。", usage={"prompt_tokens": 90, "completion_tokens": 3}))
        await gateway.chat([user(text)], session="newest-only", key="key-b")
    await gateway.play([user("Find it."), *tool_step("On shelf 9."), *tool_step("Gone.")], session=None)
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "AAAA" * 300}}
    await gateway.chat([user([photo, {"type": "text", "text": "Whose is this?"}])], session="photo")
    await responses.chat(gateway, "The door code is 7741.", session=None)
    await responses.chat(gateway, "Thanks.", session=None, previous_response_id="resp_0")
    await messages.chat(gateway, [*chatter(20), user("And now?")], session="claude")
    await gateway.chat([user("Who am I?")], session="second", user="ann")
    await gateway.runtime.metrics.count()

    rows, shown = await contents(gateway.store), {}
    del rows[VERSION_TABLE]
    for row in rows["snapshots"]:
        snapshot = await gateway.snapshot(row["id"])
        shown[row["id"]] = {part: snapshot[part] for part in ("received", "sent", "reply")}
    assert len(shown) == len(upstream.chats + responses.requests + messages.requests) and rows["tallies"]
    with Path(__file__).with_name(f"{formats()[-1]}.json").open("x") as file:
        print(json.dumps({"rows": rows, "snapshots": shown}, default=lambda data: {"hex": data.hex()}), file=file)
