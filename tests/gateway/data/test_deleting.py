import asyncio
import random
import sqlite3
import time
import zlib
from contextlib import closing

import pytest
from sqlalchemy import event

from gateway.config.providers import Providers
from gateway.core.identity import Identity
from gateway.data.deletion import ROWS_A_STEP, delete, rearranging, remove_session
from gateway.data.layout import session_tables
from gateway.data.reserve import keep
from gateway.data.scope import Scope
from gateway.store import tables
from gateway.store.rows import Rows
from gateway.store.store import open_store
from gateway.store.writer import Write
from tests.rig import completion, eventually, once
from tests.stock import POLICY, admin, contents, file_bytes, pin, stock, tables_holding
from tests.talk import chatter, system, user

pytestmark = pytest.mark.both_stores

DELETED_BY_NAME = {"sessions", "pins", "prompts", "postings"}
WITHOUT_USERS_TEXT = {"ctxmode_version", "secrets", "deletions", "tallies", "tallied"}
DOCUMENTS = {"kb_collections", "kb_documents", "kb_vectors", "kb_leases"}


async def test_every_table_is_either_emptied_by_a_deletion_or_known_to_hold_nothing_of_a_user(store_url):
    by_session = {table.name for table in session_tables()}
    assert set(await contents(store_url)) == by_session | DELETED_BY_NAME | WITHOUT_USERS_TEXT | DOCUMENTS
    assert all(table.primary_key for table in session_tables())


async def test_deleting_a_session_takes_every_agents_thread_and_leaves_the_rest_as_it_was(serve):
    gateway = await serve(**POLICY)
    await stock(gateway, "Bystander", session="other")
    await gateway.chat([user("A chat without an id.")], session=None)
    await pin(gateway, "Ann prefers mornings.", user="ann")
    before = await contents(gateway.store)
    await stock(gateway, "Zebediah")
    await stock(gateway, "Zebediah", agent="critic")
    assert await tables_holding(gateway.store, "Zebediah") >= {"texts", "prompts", "pins", "profiles"}
    assert all(before[table.name] for table in session_tables())

    assert (await admin(gateway, "DELETE", "session=s")).body == {"sessions": 2, "pins": 1, "remains": ""}

    after = await contents(gateway.store)
    assert all(after[name] == before[name] for name in before.keys() - WITHOUT_USERS_TEXT)
    assert "Zebediah" not in (await gateway.chat([user("Who am I?")], user="ann")).text
    assert gateway.store.startswith("postgres") or b"Zebediah" not in file_bytes(gateway.store)


async def test_deleting_a_user_takes_their_pins_profile_and_chats_without_an_id_but_not_a_namesakes(serve):
    gateway = await serve({"keys": {"shop": "key-a", "bank": "key-b"}}, **POLICY)
    await stock(gateway, "Namesake", key="key-b")
    await stock(gateway, "Zebediah")
    await stock(gateway, "Zebediah", session=None)

    assert "tenant=bank" in (await admin(gateway, "DELETE", "user=ann", 400)).problem
    assert "Deleted 3 sessions and 2 pins" in await gateway.cli("delete", "--user", "ann", "--tenant", "shop")

    assert not await tables_holding(gateway.store, "Zebediah")
    assert "Namesake" in (await gateway.chat([user("Who am I?")], session="new", user="ann", key="key-b")).text


async def test_a_vague_or_misspelt_request_deletes_nothing(serve):
    gateway = await serve({"keys": {"shop": "key-a"}})
    for name in ("ann", "bob", None):
        await gateway.chat([user("Hello")], user=name)
    vague = ("", "user=", "tenant=shop&user=", "tenant=shop&session=", "tenant=shop&usr=ann", "all=true", "session=s")
    for query in (*vague, "user=ann&user=bob", "user=%00"):
        await admin(gateway, "DELETE", query, 400)
    await admin(gateway, "DELETE", "session=none", 404)
    for method in ("GET", "POST", "DELETE"):
        assert (await gateway.request(method, "/admin/data?user=ann")).status == 401
    await admin(gateway, "DELETE", "session=s&user=")
    [(key,)] = await gateway.sql("SELECT key FROM sessions WHERE user_id = 'bob'")
    await admin(gateway, "DELETE", f"session={key}")
    assert await gateway.sql("SELECT user_id FROM sessions") == [("ann",)]


async def test_a_shared_prompt_goes_with_the_last_session_that_used_it(serve):
    gateway = await serve()
    for session in ("a", "b"):
        await gateway.chat([system("Shared."), user("Hello")], session=session)
    await admin(gateway, "DELETE", "session=a")
    assert (await gateway.snapshot())["sent"]["messages"][0] == system("Shared.")
    await admin(gateway, "DELETE", "session=b")
    assert not await gateway.sql("SELECT id FROM prompts")
    await gateway.chat(again := [system("Shared."), user("Hi")])
    assert (await gateway.snapshot())["sent"]["messages"] == again
    assert await gateway.sql("SELECT id FROM prompts")


async def test_a_prompt_that_another_transaction_has_just_begun_to_use_is_kept(serve):
    gateway = await serve()
    await gateway.chat([system("Shared."), user("Hello")], session="old")
    stored = await contents(gateway.store)
    snapshot = {name: value for name, value in stored["snapshots"][0].items() if name != "seq"}
    async with open_store(gateway.store) as other:
        async with other.database.writing() as connection:
            await connection.execute(other.database.insert(tables.prompts).on_conflict_do_nothing(), stored["prompts"])
            await connection.execute(tables.snapshots.insert(), snapshot | {"id": "new", "session": "new"})
            deletion = asyncio.create_task(admin(gateway, "DELETE", "session=old"))
            await asyncio.wait([deletion], timeout=0.4)
            assert not deletion.done()
        await deletion
    assert (await contents(gateway.store))["prompts"] == stored["prompts"]


async def test_every_replica_forgets_the_session_without_being_asked_about_it(serve):
    first, second = await serve(), await serve()
    await second.chat([user("Zebediah")])
    [(key,)] = await first.sql("SELECT key FROM sessions")
    assert second.runtime.cache.get(key).branches
    await admin(first, "DELETE", "session=s")
    await eventually(lambda: not second.runtime.cache.get(key).branches)


async def test_neither_a_reply_nor_a_summary_that_is_under_way_brings_the_session_back(serve, upstream):
    gateway, release = await serve(**POLICY), asyncio.Event()
    slowly = once(release, lambda _: completion('{"add": [{"field": "facts", "text": "Zebediah", "source": 1}]}'))
    upstream.summarise = slowly
    history = [user("Zebediah"), *chatter(12)[1:], user("More")]
    await gateway.chat(history)
    upstream.script.append(slowly)
    asking = asyncio.create_task(gateway.send(history))
    await eventually(lambda: upstream.summaries and len(upstream.chats) == 2)
    await admin(gateway, "DELETE", "session=s")
    release.set()

    assert (await asking).status == 200
    await gateway.runtime.summaries.finish()
    left = await contents(gateway.store)
    assert not any(left[name] for name in ("sessions", *(table.name for table in session_tables())))


async def test_a_slow_first_request_does_not_bring_back_a_session_that_began_and_ended_meanwhile(serve, upstream):
    gateway, release = await serve(), asyncio.Event()
    upstream.script.append(once(release))
    asking = asyncio.create_task(gateway.send([user("Zebediah")]))
    await eventually(lambda: upstream.chats)
    await gateway.chat([user("Give this chat a title.")])
    await admin(gateway, "DELETE", "session=s")
    release.set()
    await asking
    assert not await tables_holding(gateway.store, "Zebediah")


async def test_a_long_session_is_deleted_in_many_short_transactions(store_url):
    async with open_store(store_url) as store:
        texts = {str(n): "Zebediah" for n in range(3 * ROWS_A_STEP + 1)}
        await store.write(Write(Identity("shop", session="s"), "", 0, Rows(texts=texts)))
        removed = []

        def note(connection, cursor, statement, *_):
            if statement.startswith("DELETE FROM texts"):
                removed.append(cursor.rowcount)

        async with store.database.writing() as connection:
            event.listen(connection.sync_engine, "after_cursor_execute", note)
        assert (await delete(store.database, Scope("shop"), Providers())).sessions == 1
    assert removed == [ROWS_A_STEP] * 3 + [1]
    assert not await tables_holding(store_url, "Zebediah")


async def test_a_deletion_that_was_cut_off_hides_the_history_and_is_finished_by_a_gateway(serve):
    gateway = await serve()
    await gateway.chat([user("Zebediah")])
    [(key,)] = await gateway.sql("SELECT key FROM sessions")
    async with open_store(gateway.store) as store:
        async with rearranging(store.database) as connection:
            await remove_session(connection, key, set(), most=1)
        assert "Zebediah" not in (await gateway.chat([user("Who?")])).text
        async with store.database.writing() as connection:
            await connection.exec_driver_sql(f"UPDATE deletions SET at = {time.time() - 60}")

    async def gone():
        return not await gateway.sql("SELECT key FROM sessions")

    await eventually(gone)
    assert not await tables_holding(gateway.store, "Zebediah")


async def test_no_stale_copy_of_a_deleted_text_stays_in_a_page_that_others_share(tmp_path):
    url, rng = f"sqlite:///{tmp_path / 'store.db'}", random.Random(1)
    async with open_store(url) as store:
        writes = [
            Write(Identity("shop", str(n % 2), str(n)), "", 0, Rows(texts={f"{rng.random()}": f"<{n % 2}>" * size}))
            for n, size in ((rng.randrange(60), rng.choice([6, 20, 60, 200, 600])) for _ in range(4000))
        ]
        await asyncio.gather(*map(store.write, writes))
        await delete(store.database, Scope("shop", "0"), Providers())
        assert b"<0><0>" not in file_bytes(url)
        assert b"<1><1>" in file_bytes(url)


async def test_text_that_a_reader_keeps_in_the_files_is_reported_and_goes_when_it_is_done(serve):
    gateway = await serve()
    if not (path := gateway.runtime.store.database.path):
        pytest.skip("PostgreSQL's files are its own")
    await gateway.chat([user("Zebediah")])
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM texts").fetchall()
        assert "still reading" in (await admin(gateway, "DELETE", "session=s")).body["remains"]
        await gateway.chat([user("Others are served meanwhile.")], session="other")
    await eventually(lambda: not path.with_name(f"{path.name}-wal").stat().st_size)
    assert b"Zebediah" not in file_bytes(gateway.store)


async def test_an_empty_option_is_refused_by_its_name(serve):
    gateway = await serve()
    for name, query in {"user": "tenant=t&user=", "session": "tenant=t&user=ann&session=", "tenant": "tenant="}.items():
        answer = await gateway.request("DELETE", f"/admin/data?{query}", key=gateway.runtime.store.admin_token)
        assert (answer.status, f"The {name} option is empty" in answer.raw.decode()) == (400, True)


def test_the_room_that_is_held_back_cannot_be_compressed_or_shared_between_blocks(tmp_path):
    (store := tmp_path / "store.db").write_bytes(bytes(1_000_000))
    keep(store)
    held = (tmp_path / "store.db-reserve").read_bytes()
    blocks = [held[start : start + 4096] for start in range(0, len(held), 4096)]
    assert len(zlib.compress(held)) >= len(held) == 4_000_000 and len(set(blocks)) == len(blocks)


async def test_on_a_full_disk_a_deletion_takes_the_room_that_was_held_back(serve):
    gateway = await serve()
    database, reserve = gateway.runtime.store.database, gateway.folder / "store.db-reserve"
    if not database.is_sqlite:
        pytest.skip("PostgreSQL looks after its own disk")
    await gateway.chat([*chatter(100), user("Zebediah")])
    await eventually(reserve.exists)
    held = reserve.stat().st_ino, reserve.open("rb")

    @event.listens_for(database._writer.sync_engine, "before_cursor_execute")
    def full_until_released(*_):
        if reserve.exists() and reserve.stat().st_ino == held[0]:
            full = sqlite3.OperationalError("database or disk is full")
            full.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise full

    with held[1]:
        assert (await admin(gateway, "DELETE", "session=s")).body["sessions"] == 1
    assert not await tables_holding(gateway.store, "Zebediah")
