import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest

from gateway.store.database import Database
from gateway.store.upgrade import upgrade
from tests.providers import ChatGPT, ClaudeSubscription, Messages, Responses
from tests.rig import POSTGRES, Gateway, Upstream, new_postgres_database


def pytest_generate_tests(metafunc):
    """A test marked `both_stores` also runs on the PostgreSQL server that CTXMODE_TEST_POSTGRES names."""
    if POSTGRES and metafunc.definition.get_closest_marker("both_stores") and "store_url" in metafunc.fixturenames:
        metafunc.parametrize("store_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
async def store_url(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        yield f"sqlite:///{tmp_path / 'store.db'}"
    else:
        async with new_postgres_database() as url:
            yield url


@pytest.fixture
async def upstream():
    async with Upstream().running() as running:
        yield running


@pytest.fixture
def responses(upstream):
    return Responses(upstream)


@pytest.fixture
def messages(upstream):
    return Messages(upstream)


@pytest.fixture
def chatgpt(upstream):
    return ChatGPT(upstream)


@pytest.fixture
def subscription(upstream):
    return ClaudeSubscription(upstream)


@pytest.fixture(params=["responses", "messages"])
def api(request):
    """The provider of each API beside chat completions."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """An empty SQLite store, to be copied: migrating takes longer than most tests do."""

    async def make():
        database.create_file()
        await upgrade(database)
        await database.close()

    database = Database(f"sqlite:///{tmp_path_factory.mktemp('migrated') / 'store.db'}")
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, make()).result()
    return database.path


@pytest.fixture
async def unstarted(tmp_path, upstream, store_url):
    """Makes gateways that are configured and not yet running. Those of one test share their store."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        def make(top=None, **policy):
            gateway = Gateway(tmp_path, upstream, store_url, http)
            gateway.configure(top, **policy)
            return gateway

        yield make


@pytest.fixture
async def serve(unstarted, store_url, migrated):
    """`await serve(budget=2000)` starts a gateway. `top` adds top-level settings; a second call starts a replica."""
    async with AsyncExitStack() as stack:

        async def start(top=None, **policy):
            if store_url.startswith("sqlite") and not (path := Path(store_url.removeprefix("sqlite:///"))).exists():
                shutil.copy(migrated, path)
            return await stack.enter_async_context(unstarted(top, **policy).in_process())

        yield start
