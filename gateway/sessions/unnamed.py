"""Gives each chat that has no session id a session of its own, and finds it again by how the chat last stood.

A wrong match joins two chats in the log and does nothing more: stored text is used only where all before it agrees.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from gateway.sessions.request import ClientRequest
from gateway.store.database import StoreError
from gateway.store.store import Store
from policies.dialects.chat import calls_of, media_of, text_of
from policies.text.jsontext import Json, digest, dumps
from policies.thread.history import through_last_reply
from policies.thread.messages import Message, Thread

_TITLE = 80
_ENDS = 4
"""A chat is known by its length and by this many messages at each end."""
_DISTINCT = 4
"""With fewer messages than this in common, two requests are more likely two chats than one that was edited."""


class UnnamedChats:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._taken: set[str] = set()
        """The chats that a request is continuing now. Two that are the same so far must not be given the same one."""

    @asynccontextmanager
    async def named(self, request: ClientRequest) -> AsyncIterator[ClientRequest]:
        if request.identity.session:
            yield request
            return
        name = await self._name(request)
        self._taken.add(name)
        try:
            yield replace(request, identity=replace(request.identity, opening=name))
        finally:
            self._taken.discard(name)

    async def _name(self, request: ClientRequest) -> str:
        replies = (
            n for n in range(len(request.messages) - 2, -1, -1) if request.messages[n].get("role") == "assistant"
        )
        request.check_messages(0, _ENDS)
        request.check_messages(max(next(replies, 0) - _ENDS, 0))
        if not (opening := through_last_reply(request.messages)):
            return secrets.token_hex(12)
        is_distinct = len(opening) >= 2 * _DISTINCT
        try:
            for link in (_link(request, opening), _link(request, opening[:-1], "tidied")):
                for name in await self._store.linked(link):
                    if is_distinct or name not in self._taken:
                        return name
        except StoreError:
            return request.identity.opening
        return secrets.token_hex(12)


def links_to(request: ClientRequest, reply: Message) -> list[str]:
    """What the chat's next request may begin with: this turn, perhaps with its reply tidied, or the turn before."""
    before = through_last_reply(request.messages)
    asked = (
        request.messages[:-1] if request.messages and request.messages[-1]["role"] == "assistant" else request.messages
    )
    links = [_link(request, [*asked, reply.raw]), _link(request, asked, "tidied")]
    return [*links, _link(request, before) if len(before) >= _DISTINCT else ""]


def title_of(thread: Thread) -> str:
    said = (message.text[: 2 * _TITLE] for message in thread[: 2 * _ENDS] if message.role == "user")
    return " ".join(" / ".join(said).split())[:_TITLE]


def _link(request: ClientRequest, raws: Sequence[Json], kind: str = "") -> str:
    who = request.identity
    ends = (*raws[:_ENDS], *raws[_ENDS:][-_ENDS:])
    return digest(who.tenant, who.user, who.agent, kind, str(len(raws)), *map(_meaning, ends))


def _meaning(raw: Json) -> str:
    if raw["role"] in ("tool", "function"):
        # Agents shorten old results as they go.
        return str(raw.get("tool_call_id"))
    media = [{key: value for key, value in part.items() if key != "cache_control"} for part in media_of(raw)]
    return digest(raw["role"], text_of(raw).strip(), dumps(media), *(call.id for call in calls_of(raw)))
