"""Stores that released versions wrote, opened by this one."""

import json
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

from gateway.store.database import Database
from gateway.store.upgrade import formats
from tests.documents import TONER
from tests.rig import ROOT
from tests.stock import POLICY, tables_holding
from tests.talk import user

RECORDED = Path(__file__).with_name("released")


def restore(connection, version, rows):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(ROOT / "gateway/store/migrations"))
    command.upgrade(config, version)
    (found := MetaData()).reflect(connection)
    for name in filter(rows.get, rows):
        table = found.tables[name]
        connection.execute(table.delete())
        # The database numbers the rows, so that it carries on from the last.
        connection.execute(table.insert(), [{k: v for k, v in row.items() if k != "seq"} for row in rows[name]])


async def restored(url, version, rows):
    database = Database(url)
    database.create_file()
    async with database.writing() as connection:
        await connection.run_sync(restore, version, rows)
    await database.close()


def _with_bytes(value):
    return bytes.fromhex(value["hex"]) if "hex" in value else value


@pytest.fixture(params=formats())
async def recorded(request, store_url):
    found = json.loads((RECORDED / f"{request.param}.json").read_text("utf-8"), object_hook=_with_bytes)
    await restored(store_url, request.param, found["rows"])
    return found["snapshots"]


@pytest.mark.both_stores
async def test_a_released_store_opens_whole(recorded, serve, upstream):
    gateway = await serve(**POLICY, knowledge={"collections": ["manual"]})
    shown = {id: await gateway.snapshot(id) for id in recorded}
    assert {id: {part: shown[id][part] for part in parts} for id, parts in recorded.items()} == recorded
    (figures,) = json.loads(await gateway.cli("stats", "--since", "all", "--json"))["policies"]
    assert figures["requests"] == len(recorded) > 0

    last = [parts for parts in recorded.values() if "You serve Ann." in str(parts["received"])][-1]
    sent = await gateway.chat([*last["received"]["messages"], last["reply"], user("Thanks!")], user="ann")
    summary = await gateway.snapshot(sent)
    assert "The order of Ann is ZX-48213." in str(summary["layers"])
    assert "Ann pays by invoice." in sent.text

    elsewhere = await gateway.chat([user(TONER)], session="another", user="ann")
    assert [text for text in ("French", "Ann lives in Leeds.", "TN-2420") if text not in elsewhere.text] == []
    assert "储物柜是 7731" in (await gateway.chat([user("几号？")], session="newest-only", key="key-b")).text


@pytest.mark.both_stores
async def test_a_released_store_keeps_its_counts_and_says_what_it_sent(recorded, serve):
    gateway = await serve()
    sent = await gateway.sql("SELECT request, text FROM sent_log")
    assert {request for request, _ in sent} == set(recorded)
    for request, text in sent:
        before_escapes = text.partition("\ufdd0")[0]
        assert json.dumps(before_escapes)[1:-1] in json.dumps(recorded[request]["sent"])
    await gateway.sql("DELETE FROM snapshots RETURNING 1")
    assert json.loads(await gateway.cli("stats", "--since", "all", "--json"))["total"]["requests"] == len(recorded)


@pytest.mark.both_stores
async def test_a_released_store_learns_which_users_its_bodies_named(store_url, serve):
    rows = json.loads((RECORDED / "0004.json").read_text("utf-8"), object_hook=_with_bytes)["rows"]
    [key] = (row["key"] for row in rows["sessions"] if row["session_id"] == "newest-only")
    for row in rows["texts"]:
        if row["session"] == key and '"messages":null' in row["text"]:
            row["text"] = row["text"][:-1] + ',"user":"mei"}'
    await restored(store_url, "0004", rows)
    gateway = await serve()
    assert "Deleted 1 session" in await gateway.cli("delete", "--user", "mei")
    assert not await tables_holding(store_url, "7731")
