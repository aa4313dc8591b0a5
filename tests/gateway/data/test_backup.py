import asyncio
import sqlite3
import stat
from contextlib import closing

import pytest

from gateway.core.errors import OperatorError
from gateway.data.backup import back_up
from tests.talk import user


async def test_a_backup_taken_under_load_is_private_and_a_gateway_serves_from_it(serve, tmp_path):
    gateway, copy = await serve(), tmp_path / "copy.db"
    await gateway.chat([user("Zebediah")])
    backup = asyncio.create_task(gateway.cli("backup", "copy.db"))
    while not backup.done():
        await gateway.chat([user("Meanwhile")], session="busy")
        await asyncio.wait([backup], timeout=0.02)
    await backup

    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    with closing(sqlite3.connect(copy)) as copied:
        assert copied.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    restored = await serve({"store": f"sqlite:///{copy}"})
    assert "Zebediah" in (await restored.chat([user("Who?")])).text


async def test_a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails(tmp_path):
    (broken := tmp_path / "broken.db").write_text("This is not a database. " * 50)
    for store, target, problem in (
        (f"sqlite:///{broken}", broken, "already exists"),
        (f"sqlite:///{broken}", tmp_path / "copy.db", "not a database"),
        (f"sqlite:///{broken}", tmp_path / "nowhere" / "copy.db", "cannot write"),
        (f"sqlite:///{tmp_path / 'absent.db'}", tmp_path / "copy.db", "none yet"),
        ("postgresql://127.0.0.1/unused", tmp_path / "copy.db", "pg_dump"),
    ):
        with pytest.raises(OperatorError, match=problem):
            await back_up(store, target)
    assert list(tmp_path.iterdir()) == [broken]


async def test_compact_gives_back_the_space_of_what_is_gone(serve):
    gateway = await serve()
    database = gateway.runtime.store.database
    async with database.writing() as connection:
        await connection.exec_driver_sql("INSERT INTO texts VALUES ('s', 'id', zeroblob(4000000))")
        await connection.exec_driver_sql("DELETE FROM texts")
    await gateway.cli("compact")
    assert (
        sum(file.stat().st_size for file in gateway.folder.glob("store.db*") if "reserve" not in file.name) < 1_000_000
    )
