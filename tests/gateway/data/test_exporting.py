import asyncio
import hashlib
import io
import json
import stat
import tracemalloc

import pytest

from gateway.core.identity import Identity
from gateway.data.archive_export import export
from gateway.data.archive_import import import_archive
from gateway.data.layout import session_tables
from gateway.data.scope import Scope
from gateway.store.rows import Rows
from gateway.store.store import open_store
from gateway.store.writer import Write
from tests.rig import run_cli
from tests.stock import ODD_TEXT, POLICY, admin, contents, pin, stock
from tests.talk import user

pytestmark = pytest.mark.both_stores


async def carried(url):
    """All that an export must keep: everything of a user's, but for serial numbers and epochs."""
    found = await contents(url)
    for row in found["sessions"]:
        row["state"] = json.loads(row["state"]) | {"epoch": None, "last_snapshot": None}
    names = ("sessions", "pins", "prompts", *(table.name for table in session_tables()))
    return {name: sorted(str(row | {"seq": None}) for row in found[name]) for name in names}


def resealed(lines):
    body = b"".join(lines[:-1])
    return body + json.dumps({"sha256": hashlib.sha256(body).hexdigest()}).encode() + b"\n"


async def test_a_user_who_is_exported_deleted_and_imported_is_whole_and_goes_on_talking(serve):
    gateway = await serve(**POLICY)
    await stock(gateway, "Zebediah")
    await stock(gateway, "Zebediah", agent="critic")
    await pin(gateway, "Ann prefers mornings.", user="ann")
    await stock(gateway, "Bystander", user="bob")
    before = await carried(gateway.store)

    exported = (await admin(gateway, "GET", "user=ann")).raw
    assert b"Bystander" not in exported and gateway.runtime.store.tenant_secret not in exported
    await admin(gateway, "DELETE", "user=ann")
    report = (await admin(gateway, "POST", data=io.BytesIO(exported))).body

    assert report == {"sessions": 2, "skipped": 0, "pins": 2, "unreachable_tenants": []}
    assert await carried(gateway.store) == before
    sent = await gateway.chat([user("And my order?")], user="ann", headers={"x-context-history": "gateway"})
    assert all(text in sent.text for text in ("You serve Zebediah", "ZX-48213", "by invoice", "mornings"))


async def test_a_whole_sqlite_store_goes_to_another_store_where_callers_keys_still_work(serve, tmp_path):
    source = await serve({"store": f"sqlite:///{tmp_path / 'source.db'}"}, **POLICY)
    source.store, target_url = f"sqlite:///{tmp_path / 'source.db'}", source.store
    await stock(source, "Zebediah")
    asked = await source.chat([user(ODD_TEXT)], session="held")
    await source.cli("export", "--all", "-o", "all.jsonl")
    assert stat.S_IMODE((tmp_path / "all.jsonl").stat().st_mode) == 0o600

    target = await serve(**POLICY)
    assert await target.cli("import", "all.jsonl") == "Imported 2 sessions and 1 pin.\n"

    assert await carried(target_url) == await carried(source.store)
    assert await target.snapshot(asked) | {"seq": 0} == await source.snapshot(asked) | {"seq": 0}
    assert (await target.chat([user("Again")], session="held")).messages[0] == user(ODD_TEXT)


async def test_a_store_in_use_keeps_its_own_tenants_and_names_those_that_no_key_reaches(serve, tmp_path):
    gateway, file = await serve(), io.BytesIO()
    await gateway.chat([user("Mine")])
    async with open_store(f"sqlite:///{tmp_path / 'other.db'}") as other:
        await other.write(Write(Identity("key-0123", session="s"), "", 0))
        await export(other, Scope(), file)
    assert (await admin(gateway, "POST", data=file.getvalue())).body["unreachable_tenants"] == ["key-0123"]
    assert "Mine" in (await gateway.chat([user("Again")])).text


async def test_a_session_that_is_there_is_overwritten_only_on_request(serve):
    gateway = await serve()
    await gateway.chat([user("First")])
    exported = (await admin(gateway, "GET", "session=s")).raw
    await gateway.chat([user("Second")])
    assert (await admin(gateway, "POST", data=exported)).body["skipped"] == 1
    assert "Second" in (await gateway.chat([user("Third")])).text
    assert (await admin(gateway, "POST", "replace=true", data=exported)).body["sessions"] == 1
    assert [m["content"] for m in (await gateway.chat([user("Second")])).messages] == ["First", "OK.", "Second"]
    assert [m["content"] for m in (await gateway.snapshot())["sent"]["messages"]] == ["First", "OK.", "Second"]


async def test_a_cut_altered_or_foreign_file_is_refused_and_nothing_is_written(serve):
    gateway = await serve()
    for session in ("a", "b"):
        await gateway.chat([user("Hello")], session=session, user="ann")
    whole = (await admin(gateway, "GET", "user=ann")).raw
    await admin(gateway, "DELETE", "user=ann")
    before, lines = await carried(gateway.store), whole.splitlines(keepends=True)

    def with_last_row(**changes):
        record = json.loads(lines[-2])
        return resealed([*lines[:-2], json.dumps(record | {"row": record["row"] | changes}).encode() + b"\n", b""])

    refused = {
        "cut short": [whole[:-30], b"".join(lines[:-1]), lines[0]],
        "checksum": [whole.replace(b"Hello", b"Jello"), whole + whole, b"".join(lines[:2] + lines[3:])],
        "not a file from": [b"", b"SQLite format 3\0\xff", b'{"messages": []}\n', b"[1]\n"],
        "newer version": [resealed([lines[0].replace(b'"format":"0', b'"format":"9'), *lines[1:]])],
        "is not a row": [
            *(with_last_row(session=value) for value in (None, 5, "\0", "\ud83d")),
            *(resealed([*lines[:-1], line, b""]) for line in (b"7\n", b'{"table": "secrets", "row": {}}\n')),
        ],
        "does not fit": [with_last_row(session="another"), resealed([lines[0], *lines[2:]])],
    }
    for problem, files in refused.items():
        for file in files:
            assert problem in (await admin(gateway, "POST", status=400, data=file)).problem
    assert await carried(gateway.store) == before


async def test_a_failed_export_or_import_leaves_no_file(serve, tmp_path):
    gateway = await serve()
    assert "No session" in await gateway.cli("export", "--session", "none", "-o", "out.jsonl", status=1)
    ran = await run_cli("import", "config.yaml", "--store", "new.db", cwd=tmp_path)
    assert ran.status == 1 and "not a file from" in ran.err
    assert {path.name for path in tmp_path.iterdir() if not path.name.startswith("store.db")} == {"config.yaml"}


async def test_an_export_under_load_holds_each_session_as_it_stood_at_one_moment(serve):
    gateway = await serve(history="gateway")
    await gateway.chat([user("Turn")])

    async def talk():
        for n in range(25):
            await gateway.chat([user(f"Turn {n}")])

    talking = asyncio.create_task(talk())
    while not talking.done():
        records = [json.loads(line) for line in (await admin(gateway, "GET", "session=s")).raw.splitlines()[1:-1]]
        tables, requests = [record["table"] for record in records], records[0]["row"]["requests"]
        assert (tables.count("snapshots"), tables.count("messages")) == (requests, 2 * requests)
    await talking


async def test_neither_export_nor_import_holds_a_session_in_memory(store_url, tmp_path):
    texts = {str(n): f"{n:10}" * 500 for n in range(4000)}
    async with open_store(store_url) as store:
        await store.write(Write(Identity("shop", session="s"), "", 0, Rows(texts=texts)))
        with (tmp_path / "export").open("w+b") as file:
            tracemalloc.start()
            try:
                await export(store, Scope(), file)
                await import_archive(store, file, replacing=True)
                _, peak = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
            assert peak < file.tell() / 4
