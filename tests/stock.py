"""Fills a store through a gateway, and looks at all that is in one."""

from pathlib import Path

from sqlalchemy import MetaData

from gateway.store.store import open_store
from gateway.store.tables import memories, message_vectors, owners, provider_ids, quotes, searches
from tests.rig import SUMMARISER, completion
from tests.talk import chatter, system, turn

POLICY = {"budget": 1200, "summary": {"method": "model", "model": SUMMARISER}, "profile": {"method": "rules"}}
ODD_TEXT = "零 \x00 \ud83d \ufdd0 \u2028"


async def pin(gateway, text, session=None, user=None, key="key-a"):
    headers = {name: value for name, value in {"x-session-id": session, "x-user-id": user}.items() if value}
    answer = await gateway.request("POST", "/context/pins", key=key, headers=headers, json={"text": text})
    assert answer.status == 201, answer.raw


async def stock(gateway, name, session="s", user="ann", key="key-a", agent=None):
    """A session under `POLICY` with a row in every table that it can have one in. Its texts hold `name`."""
    change = f'{{"add": [{{"field": "facts", "text": "The order of {name} is ZX-48213.", "quote": "is ZX-48213"}}]}}'
    gateway.upstream.summarise = lambda _: completion(change)
    said = f"My name is {name}. Always answer in French. The order of {name} is ZX-48213. {ODD_TEXT}"
    tools = [{"type": "function", "function": {"name": f"find_{name}"}}]
    who = {"session": session, "user": user, "key": key}
    history = [system(f"You serve {name}."), *turn(said), *chatter(12, seed=name)]
    for length in (2, len(history) - 3, len(history) - 1):
        await gateway.chat(history[:length], headers={"x-agent-id": agent}, tools=tools, **who)
    await pin(gateway, f"{name} pays by invoice.", **who)
    await gateway.runtime.summaries.finish()
    [(stored,)] = await gateway.sql("SELECT session FROM snapshots ORDER BY seq DESC LIMIT 1")
    [(tenant,)] = await gateway.sql(f"SELECT tenant FROM sessions WHERE key = '{stored}'")
    async with gateway.runtime.store.database.writing() as connection:
        vector = {"space": "s", "message": "m", "passages": 1, "vectors": bytes(range(256))}
        await connection.execute(message_vectors.insert(), {"session": stored, **vector})
        await connection.execute(searches.insert(), {"session": stored, "question": "q", "shape": "s", "json": "[]"})
        owner = {"user_id": "nobody", "session_id": "", "opening": ""}
        await connection.execute(owners.insert(), {"session": stored, **owner})
        await connection.execute(quotes.insert(), {"session": stored, "text": "t", "source": "o", "places": "[]"})
        memory = {column.name: column.type.python_type() for column in list(memories.c)[:-3]}
        memory |= {"session": stored, "tenant": tenant, "question": said, "reply": "", "vectors": None}
        await connection.execute(memories.insert(), memory)
        await connection.execute(provider_ids.insert(), {"session": stored, "id": "i", "form": "", "json": "{}"})


async def contents(url):
    """Every row of every table that the database has, whether or not the code knows of it."""
    async with open_store(url) as store, store.database.reading() as connection:
        found = MetaData()
        await connection.run_sync(found.reflect)
        return {
            name: [row._asdict() for row in await connection.execute(table.select().order_by(*table.primary_key))]
            for name, table in found.tables.items()
        }


async def tables_holding(url, text):
    return {name for name, rows in (await contents(url)).items() if text in str(rows)}


def file_bytes(url):
    """Closing a file drops this process's locks on it, so nothing may count on them afterwards."""
    path = Path(url.removeprefix("sqlite:///"))
    return b"".join(file.read_bytes() for file in sorted(path.parent.glob(f"{path.name}*")) if "shm" not in file.suffix)


async def admin(gateway, method, query="", status=200, **options):
    token = gateway.runtime.store.admin_token
    answer = await gateway.request(method, f"/admin/data?{query}", key=token, **options)
    assert answer.status == status, answer.raw
    return answer
