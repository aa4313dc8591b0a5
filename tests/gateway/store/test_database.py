import asyncio

import pytest
from sqlalchemy import select

from gateway.store.database import StoreError
from gateway.store.store import open_store
from gateway.store.tables import prompts
from tests.rig import POSTGRES, free_port

pytestmark = pytest.mark.both_stores


@pytest.fixture
async def database(store_url):
    async with open_store(store_url) as store:
        yield store.database


async def add(database, id, then=lambda: None):
    async with database.writing() as connection:
        await connection.execute(prompts.insert(), {"id": id, "json": "Zebediah"})
        then()


async def ids(database):
    return [row.id for row in await database.rows(select(prompts.c.id))]


async def test_a_transaction_that_fails_leaves_nothing_and_the_next_one_works(database):
    with pytest.raises(ZeroDivisionError):
        await add(database, "failed", lambda: 1 / 0)
    await add(database, "kept")
    with pytest.raises(StoreError) as caught:
        await add(database, "kept")
    await add(database, "next")
    assert sorted(await ids(database)) == ["kept", "next"] and "Zebediah" not in str(caught.value)


async def test_a_write_that_was_given_up_on_does_not_land_later(database):
    async with asyncio.timeout(10):
        with pytest.raises(StoreError):
            await add(database, "late", database.give_up)
        with pytest.raises(StoreError, match="does not answer"):
            await ids(database)
        await database.resume()
        await add(database, "kept")
    assert await ids(database) == ["kept"]


async def test_frozen_reads_neither_see_nor_hold_up_a_write(database):
    async with database.frozen() as connection:
        assert not (await connection.execute(select(prompts))).all()
        await add(database, "new")
        assert not (await connection.execute(select(prompts))).all()
    for n in range(6):
        await add(database, str(n))
        assert len(await ids(database)) == n + 2


@pytest.mark.skipif(not POSTGRES, reason="CTXMODE_TEST_POSTGRES names no server")
async def test_a_store_that_cannot_be_reached_is_named_without_its_password():
    with pytest.raises(StoreError, match=r"cannot open the store at .*127\.0\.0\.1") as caught:
        async with open_store(f"postgresql://ann:Zebediah@127.0.0.1:{free_port()}/db?password=Zebediah"):
            pass
    assert "Zebediah" not in str(caught.value)
