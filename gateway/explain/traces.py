"""Reads from the store the traces that a text has left: first which sessions may hold it, then where in one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import Struct
from sqlalchemy import Row, case, select, union

from gateway.core.tasks import computed
from gateway.explain.needle import Needle, readable
from gateway.snapshots.detail import Detail, detail_from
from gateway.snapshots.queries import SessionFilter
from gateway.store.queries import prompts_of, text_with_id
from gateway.store.rows import decoded
from gateway.store.state import SessionState
from gateway.store.store import Store
from gateway.store.tables import messages, prompts, sessions, snapshots, texts
from policies.dialects.base import InvalidRequest
from policies.dialects.dialect import Contents, Dialect
from policies.dialects.known import CHAT, DIALECTS
from policies.text.jsontext import Json, loads

MOST_REQUESTS = 3000
_WHO = ("key", "tenant", "user_id", "session_id", "agent_id", "opening", "created_at", "updated_at", "requests")
_OF_A_REQUEST = ("seq", "id", "at", "turn", "policy", "outcome", "flags", "system", "tools", "leaf", "reply")

Stored = Row[*tuple[Any, ...]]


class Traces(Struct, frozen=True):
    nodes: Mapping[str, Stored]
    """Every message of the session by its form, parents first, without its text."""
    said: Mapping[str, str]
    """An excerpt of each message that holds the text, by its form."""
    blocks: Mapping[str, str]
    """The blocks and footers that hold it, by their id."""
    shortened: frozenset[str]
    """The ids of the shortened messages that still hold it."""
    prompts: Mapping[str, str]
    """An excerpt of each system prompt and tool list that holds it, by its id."""
    requests: list[tuple[Stored, Detail]]
    """Oldest first."""
    texts: Mapping[str, str]
    """What the requests' details refer to, as far as it is needed to place the text."""


async def sessions_of(
    store: Store, which: SessionFilter, limit: int, needle: Needle | None = None, *, wide: bool = False
) -> list[Json]:
    """Newest first. With a needle, those that may hold it: one pass over the store, on a connection of its own."""
    query = select(*sessions.c[_WHO]).where(*which.conditions())
    if needle:
        within = partial(needle.may_be_wide_in if wide else needle.may_be_usual_in, sqlite=store.database.is_sqlite)
        prompt = select(prompts.c.id).where(within(prompts.c.json))
        holders = union(
            select(texts.c.session).where(within(texts.c.text)),
            select(messages.c.session).where(messages.c.role == "assistant", within(messages.c.shell)),
            *(select(snapshots.c.session).where(snapshots.c[name].in_(prompt)) for name in ("system", "tools")),
        )
        query = query.where(sessions.c.key.in_(select(holders.subquery().c.session)))
    rows = await store.database.rows(query.order_by(sessions.c.updated_at.desc()).limit(limit))
    return [row._asdict() for row in rows]


async def traces_in(store: Store, session: str, needle: Needle, until: int | None = None) -> Traces | None:
    """None if the session does not hold the text. `until` is the `seq` of the last snapshot to look at."""
    rows, within = store.database.rows, partial(needle.may_be_in, sqlite=store.database.is_sqlite)
    states = await rows(select(sessions.c.state).where(sessions.c.key == session))
    dialect = DIALECTS[decoded(states[0].state, SessionState).dialect] if states else CHAT
    shared = await rows(select(prompts).where(prompts.c.id.in_(prompts_of(session)), within(prompts.c.json)))
    holding = await rows(select(*texts.c["id", "text"]).where(texts.c.session == session, within(texts.c.text)))
    shell = case((within(messages.c.shell), messages.c.shell)).label("shell")
    columns = messages.c["form", "parent", "id", "position", "role", "text", "said_at"]
    nodes = await rows(select(*columns, shell).where(messages.c.session == session).order_by(messages.c.position))

    def sift() -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
        found = {row.id: row.text for row in holding if needle.is_in(row.text)}
        said = {node.form: needle.excerpt(found[node.text]) for node in nodes if node.text in found}
        for node in nodes:
            if (
                node.shell
                and node.form not in said
                and needle.is_in(text := readable(dialect.unpacked(node.shell, "")))
            ):
                said[node.form] = needle.excerpt(text)
        written = {row.id: _prompt_text(dialect, row.json) for row in shared}
        return (
            said,
            {id: text for id, text in found.items() if text.startswith("<") or text.endswith("\n\n")},
            {id: needle.excerpt(text) for id, text in written.items() if needle.is_in(text)},
        )

    said, blocks, prompted = await computed(sift, long=True)
    if not (said or blocks or prompted):
        return None
    requests = await _requests(store, session, until)
    wanted = {d.stable_layers_text for _, d in requests if said or any(id in blocks for _, _, id in d.blocks)}
    wanted |= {detail.shortened_text for _, detail in requests if said}
    referred = await store.reader.texts(session, filter(None, wanted))

    def survivors() -> frozenset[str]:
        lists = {detail.shortened_text for _, detail in requests if said and detail.shortened_text}
        ids = {id for listed in lists for _, id in loads(referred[listed])}
        return frozenset(
            row.id for row in holding if row.id in ids and needle.is_in_message(dialect.read(loads(row.text)))
        )

    shortened = await computed(survivors, long=True)
    return Traces({node.form: node for node in nodes}, said, blocks, shortened, prompted, requests, referred)


async def _requests(store: Store, session: str, until: int | None) -> list[tuple[Stored, Detail]]:
    detail = text_with_id(session, snapshots.c.detail)
    query = select(*snapshots.c[_OF_A_REQUEST], detail.label("detail")).where(snapshots.c.session == session)
    if until is not None:
        query = query.where(snapshots.c.seq <= until)
    rows = await store.database.rows(query.order_by(snapshots.c.seq.desc()).limit(MOST_REQUESTS))
    return await computed(lambda: [(row, detail_from(row.detail)) for row in reversed(rows)], long=True)


def _prompt_text(dialect: Dialect, written: str) -> str:
    """A system prompt as the model reads it; a tool list as it is stored."""
    value = loads(written)
    if not (isinstance(value, list) and all(isinstance(part, dict) for part in value)):
        return written
    try:
        return "\n".join(map(readable, Contents(dialect, value)))
    except InvalidRequest:
        return written
