"""What a request reads from the store before it can be planned."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, null, select, union_all

from gateway.core.identity import Identity
from gateway.store.database import Database, StoreError
from gateway.store.prepared import ByKeys
from gateway.store.queries import path_to, text_with_id
from gateway.store.rows import decoded, ids_in, restored
from gateway.store.state import SessionState, Tip
from gateway.store.tables import AnyText, checkpoints, links, messages, pins, profiles, prompts, sessions, texts
from policies.candidates import Pin
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT
from policies.text.jsontext import Json, loads
from policies.thread.checkpoint import Cut, Entry
from policies.thread.messages import Thread

_PAGE, _PARTS_A_PAGE = 400, 20
_LINKED = (
    select(sessions.c.opening)
    .join(links, links.c.session == sessions.c.key)
    .where(links.c.link == bindparam("link"))
    .limit(50)
)


class Node(Struct, frozen=True):
    raw: Json
    form: str
    parent: str
    id: str
    said_at: float | None


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._heads = ByKeys(
            lambda keys: union_all(
                select(pins.c.scope, pins.c.id, pins.c.text, pins.c.created_at).where(pins.c.scope.in_(keys)),
                select(sessions.c.key, null(), sessions.c.state, sessions.c.created_at).where(sessions.c.key.in_(keys)),
            )
        )

    async def sessions(self, identities: list[Identity]) -> list[tuple[SessionState, list[Pin]]]:
        """Each one's state and pins, in one query: this is the only read that every request makes."""
        keys, scopes = [who.key for who in identities], [who.pin_scopes for who in identities]
        async with self._database.reading() as connection:
            rows = await self._heads.run(connection, list(set(keys).union(*scopes)))
        states: dict[str, SessionState] = {}
        pinned: dict[str, list[Pin]] = {}
        for owner, id, text, _ in sorted(rows, key=lambda row: row[3]):
            if id:
                pinned.setdefault(owner, []).append(
                    Pin(id, AnyText().process_result_value(text, connection.dialect) or "")
                )
            else:
                states[owner] = decoded(text, SessionState)
        return [
            (states.get(key) or SessionState(), [pin for scope in pair for pin in pinned.get(scope, ())])
            for key, pair in zip(keys, scopes, strict=True)
        ]

    async def thread(self, session: str, leaf: str, dialect: Dialect = CHAT, start: int = 0) -> list[Node]:
        """The path to the message whose form is `leaf`, from position `start`."""
        path = path_to(session, leaf, start)
        words = text_with_id(session, path.c.text).label("words")
        rows = await self._database.rows(select(path, words).order_by(path.c.position))
        return await self._nodes(session, rows, dialect)

    async def messages(self, session: str, forms: list[str], dialect: Dialect) -> list[Node]:
        """In no order."""
        query = select(messages, text_with_id(session, messages.c.text).label("words")).where(
            messages.c.session == session
        )
        pages = (forms[start : start + _PAGE] for start in range(0, len(forms), _PAGE))
        rows = [row for page in pages for row in await self._database.rows(query.where(messages.c.form.in_(page)))]
        return await self._nodes(session, rows, dialect)

    async def texts(self, session: str, ids: Iterable[str], page: int = _PAGE) -> dict[str, str]:
        wanted, found = list(set(ids)), dict[str, str]()
        query = select(texts.c.id, texts.c.text).where(texts.c.session == session)
        for start in range(0, len(wanted), page):
            rows = await self._database.rows(query.where(texts.c.id.in_(wanted[start : start + page])))
            found |= {row.id: row.text for row in rows}
        return found

    async def _nodes(self, session: str, rows: Sequence[Any], dialect: Dialect) -> list[Node]:
        media = {id for row in rows for id in dialect.messages.kept_ids(row.shell)}
        if len(kept := await self.texts(session, media, _PARTS_A_PAGE)) < len(media):
            raise StoreError("the session was deleted while it was being read")
        unpack = dialect.messages.unpack
        return [Node(unpack(r.shell, r.words or "", kept), r.form, r.parent, r.id, r.said_at) for r in rows]

    async def known_messages(self, session: str, thread: Thread) -> list[tuple[str, str, float | None]]:
        """The form, id and date of each stored message that has the meaning of one of these, in whatever form."""
        query, found = select(*messages.c["form", "id", "said_at"]).where(messages.c.session == session), []
        for start in range(0, len(thread), _PAGE):
            ids = [message.id for message in thread[start : start + _PAGE]]
            found += [(r.form, r.id, r.said_at) for r in await self._database.rows(query.where(messages.c.id.in_(ids)))]
        return found

    async def linked(self, link: str) -> list[str]:
        """The names of some of the chats that have this link."""
        return [row.opening for row in await self._database.rows(_LINKED, {"link": link})]

    async def prompt(self, id: str) -> list[Json]:
        rows = await self._database.rows(select(prompts.c.json).where(prompts.c.id == id))
        return list(loads(rows[0].json)) if rows else []

    async def furthest(self, session: str, shape: str, thread: Thread, kind: type[Cut]) -> Cut | None:
        """The checkpoint or summary that reaches furthest along this very thread."""
        ours = (checkpoints.c.session == session) & (checkpoints.c.shape == shape)
        below = len(thread) + 1
        while True:
            query = select(*checkpoints.c["anchor", "reach"]).where(ours, checkpoints.c.reach < below)
            rows = await self._database.rows(query.order_by(checkpoints.c.reach.desc()).limit(_PAGE))
            if anchor := next((row.anchor for row in rows if thread[row.reach - 1].id == row.anchor), None):
                break
            if len(rows) < _PAGE:
                return None
            below = min(rows[-1].reach + 1, below - 1)
        entries = (texts.c.session == session) & (texts.c.id == checkpoints.c.entries)
        found = await self._database.rows(
            select(checkpoints.c.json, texts.c.text).join(texts, entries).where(ours, checkpoints.c.anchor == anchor)
        )
        if not found:
            return None
        wanted = ids_in(kind, found[0].text)
        parts = await self.texts(session, wanted)
        return restored(kind, found[0].json, found[0].text, parts) if parts.keys() >= set(wanted) else None

    async def reaches_past(self, session: str, shape: str, head: Tip, length: int) -> bool:
        """Whether a checkpoint or summary takes in more than `length` messages of the thread that ends at `head`."""
        if head.length <= length:
            return False
        ours = (checkpoints.c.session == session) & (checkpoints.c.shape == shape)
        later = select(path_to(session, head.form, length).c.id)
        query = select(checkpoints.c.reach).where(ours, checkpoints.c.anchor.in_(later))
        return bool(await self._database.rows(query.limit(1)))

    async def profile(self, tenant: str, scope: str) -> dict[str, tuple[float, tuple[Entry, ...]]]:
        """What each session has given to a profile, and when."""
        query = select(profiles).where(profiles.c.tenant == tenant, profiles.c.scope == scope)
        rows = await self._database.rows(query.order_by(profiles.c.updated_at, profiles.c.session))
        return {row.session: (row.updated_at, decoded(row.entries, tuple[Entry, ...])) for row in rows}
