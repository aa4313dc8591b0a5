import asyncio

import pytest

from gateway.core.credentials import tenant_for_credential
from gateway.data.scope import Scope
from gateway.data.tenant_move import Moved, move
from tests.rig import CTXMODE, ROOT
from tests.stock import POLICY, admin, contents, pin, stock, tables_holding
from tests.talk import system, user

pytestmark = pytest.mark.both_stores

HELD = {"x-context-history": "gateway"}


async def test_after_a_move_the_new_key_has_all_that_the_old_one_had_and_the_old_one_nothing(serve):
    gateway = await serve(**POLICY)
    await stock(gateway, "Zebediah", key="sk-old")
    await pin(gateway, "Ann prefers mornings.", user="ann", key="sk-old")
    before, snapshot = await contents(gateway.store), await gateway.snapshot()

    pipe, command = asyncio.subprocess.PIPE, (*CTXMODE, "move", "--config", str(gateway.config))
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdin=pipe, stdout=pipe)
    said, _ = await process.communicate(b"sk-old\nsk-new\n")

    assert said.startswith(b"Moved 1 session and 2 pins to key-") and b"sk-" not in said
    after = await contents(gateway.store)
    assert all(len(after[name]) == len(before[name]) for name in ("texts", "checkpoints", "prompts", "profiles"))
    assert not await tables_holding(gateway.store, before["sessions"][0]["tenant"])
    assert (await gateway.snapshot())["sent"] == snapshot["sent"]
    sent = await gateway.chat([user("And my order?")], user="ann", key="sk-new", headers=HELD)
    assert all(text in sent.text for text in ("You serve Zebediah", "ZX-48213", "by invoice", "mornings"))
    assert "system_changed" not in (await gateway.snapshot(sent))["flags"]
    assert "Zebediah" in (await gateway.chat([user("Who am I?")], session="new", user="ann", key="sk-new")).text
    await pin(gateway, "Ann prefers mornings.", user="ann", key="sk-new")
    assert len(await gateway.sql("SELECT id FROM pins")) == 2
    assert (await gateway.chat([user("Hi")], user="ann", key="sk-old", headers=HELD)).messages == [user("Hi")]
    await admin(gateway, "POST", data=(await admin(gateway, "GET", "all=true")).raw)


async def test_a_session_that_the_new_key_has_already_begun_is_overwritten_only_on_request(serve):
    gateway = await serve()
    store = gateway.runtime.store
    for key in ("old", "new"):
        await gateway.chat([system(), user(f"Said with the {key} key")], key=key)
    old, new = (tenant_for_credential(key, store.tenant_secret) for key in ("old", "new"))
    assert await move(store.database, Scope(old), new) == Moved(0, 1, 0)
    assert await move(store.database, Scope(old), new, replacing=True) == Moved(1, 0, 0)
    sent = await gateway.chat([user("Go on")], key="new")
    assert sent.messages[:2] == [system(), user("Said with the old key")]


async def test_a_key_given_in_place_of_a_name_is_neither_stored_nor_repeated(serve):
    gateway = await serve({"keys": {"shop": "key-a", "bank": "key-b"}})
    await gateway.chat([user("Zebediah")])
    assert "sk-secret" not in await gateway.cli("move", "--from", "shop", "--to", "sk-secret", status=1)
    await gateway.cli("move", "--from", "shop", "--to", "bank")
    assert "Zebediah" in (await gateway.chat([user("Who?")], key="key-b")).text


async def test_an_export_from_before_a_move_is_imported_with_all_its_requests(serve):
    gateway = await serve()
    for text in ("First", "Second"):
        last = await gateway.chat([user(text)], key="old")
    exported, store = (await admin(gateway, "GET", "all=true")).raw, gateway.runtime.store
    await move(store.database, Scope(tenant_for_credential("old", store.tenant_secret)), "team")
    assert (await admin(gateway, "POST", data=exported)).body["sessions"] == 1
    assert [row[0] for row in await gateway.sql("SELECT count(*) FROM snapshots GROUP BY session")] == [2, 2]
    assert (await gateway.snapshot(last))["tenant"] == "team"
