import asyncio
import shutil
import sqlite3
import stat
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from gateway.store.database import StoreError
from gateway.store.store import open_store
from gateway.store.tables import metadata
from gateway.store.upgrade import VERSION_TABLE
from tests.rig import POSTGRES, ROOT, eventually, new_postgres_database, run_cli
from tests.stock import file_bytes
from tests.talk import user

OPEN_ON_CUE = """
import asyncio, sys, alembic.command
from gateway.store.store import open_store

async def main():
    async with open_store(sys.argv[1]) as store:
        print(store.admin_token)

print(flush=True)
sys.stdin.readline()
asyncio.run(main())
"""


@pytest.mark.both_stores
async def test_the_migrations_give_exactly_the_tables_that_the_code_describes(store_url):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE, "compare_type": True})
        keys = [
            name
            for name, table in metadata.tables.items()
            if inspect(connection).get_pk_constraint(name)["constrained_columns"] != table.primary_key.columns.keys()
        ]
        return compare_metadata(context, metadata) + keys

    async with open_store(store_url) as store, store.database.reading() as connection:
        assert await connection.run_sync(differences) == []


@pytest.mark.both_stores
async def test_processes_that_start_together_on_an_empty_store_all_open_it_and_agree_on_its_secrets(store_url):
    pipe, command = asyncio.subprocess.PIPE, (sys.executable, "-c", OPEN_ON_CUE, store_url)
    started = [await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdin=pipe, stdout=pipe) for _ in range(3)]
    for process in started:
        await process.stdout.readline()
    tokens = await asyncio.gather(*(process.communicate(b"\n") for process in started))
    assert [process.returncode for process in started] == [0, 0, 0]
    assert len(set(tokens)) == 1


@pytest.mark.both_stores
async def test_serve_refuses_a_store_from_a_newer_version_in_one_line(unstarted, tmp_path):
    gateway = unstarted()
    async with open_store(gateway.store) as store, store.database.writing() as connection:
        await connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    ran = await run_cli("serve", "--port", "0", "--config", gateway.config, cwd=tmp_path)
    assert ran.status == 1 and "newer version" in ran.err and ran.err.count("\n") == 1


@pytest.mark.parametrize("left", ["closed", "crashed", "without a log"])
async def test_a_store_from_a_newer_version_is_left_byte_for_byte(store_url, tmp_path, left):
    async with open_store(store_url):
        pass
    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as newer:
        newer.execute(f"PRAGMA journal_mode = {'DELETE' if left == 'without a log' else 'WAL'}")
        newer.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        if left == "crashed":
            store_url = store_url.replace("store.db", "crashed.db")
            for suffix in ("", "-wal"):
                shutil.copy(tmp_path / f"store.db{suffix}", tmp_path / f"crashed.db{suffix}")
    before = file_bytes(store_url)
    with pytest.raises(StoreError, match="newer version"):
        async with open_store(store_url):
            pass
    assert file_bytes(store_url) == before


async def test_the_store_its_journals_and_its_new_folder_are_for_their_owner_alone(serve, tmp_path):
    gateway = await serve({"store": "sqlite:///new/store.db"})
    await gateway.chat([user("Hello")])
    await eventually((tmp_path / "new/store.db-reserve").exists)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "new", *tmp_path.glob("new/*"))}
    assert modes == {"new": 0o700, **{f"store.db{end}": 0o600 for end in ("", "-wal", "-shm", "-reserve")}}


@pytest.mark.skipif(not POSTGRES, reason="CTXMODE_TEST_POSTGRES names no server")
async def test_no_store_is_made_in_a_database_that_could_not_hold_chinese():
    async with new_postgres_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0") as url:
        with pytest.raises(StoreError, match=r"LATIN1.*UTF8"):
            async with open_store(url):
                pass
