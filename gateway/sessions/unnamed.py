"""Gives each chat that has no session id a session of its own, and finds it again by how the chat last stood.

A wrong match joins two chats in the log and does nothing more: stored text is used only where all before it agrees.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from gateway.sessions.request import ClientRequest
from gateway.store.database import StoreError
from gateway.store.store import Store
from policies.dialects.dialect import Content, Contents
from policies.dialects.known import CHAT
from policies.dialects.media import identity
from policies.text.jsontext import digest
from policies.thread.history import before_last_reply, through_last_reply
from policies.thread.messages import Thread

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
        if request.identity.session or request.previous:
            yield request
            return
        name = await self._name(request)
        self._taken.add(name)
        try:
            yield replace(request, identity=replace(request.identity, opening=name))
        finally:
            self._taken.discard(name)

    async def _name(self, request: ClientRequest) -> str:
        if not (opening := through_last_reply(request.messages)):
            return secrets.token_hex(12)
        is_distinct = len(opening) >= 2 * _DISTINCT
        try:
            for link in (_link(request, opening), _link(request, before_last_reply(opening), "tidied")):
                for name in await self._store.linked(link):
                    if is_distinct or name not in self._taken:
                        return name
        except StoreError:
            return request.identity.opening
        return secrets.token_hex(12)


def links_to(request: ClientRequest, reply: Thread) -> list[str]:
    """What the chat's next request may begin with: this turn, perhaps with its reply tidied, or the turn before."""
    messages = request.unresolved or request.messages
    before = through_last_reply(messages)
    asked = messages[:-1] if messages and messages[-1].role == "assistant" else messages
    answered = Contents(request.dialect, [*asked.raws, *(message.raw for message in reply)])
    links = [_link(request, answered), _link(request, before_last_reply(answered), "tidied")]
    return [*links, _link(request, before) if len(before) >= _DISTINCT else ""]


def title_of(thread: Thread) -> str:
    said = (message.text[: 2 * _TITLE] for message in thread[: 2 * _ENDS] if message.role == "user")
    return " ".join(" / ".join(said).split())[:_TITLE]


def _link(request: ClientRequest, messages: Contents, kind: str = "") -> str:
    who, api = request.identity, "" if request.dialect is CHAT else request.dialect.name
    ends = (*messages[:_ENDS], *messages[_ENDS:][-_ENDS:])
    return digest(who.tenant, who.user, who.agent, kind + api, str(len(messages)), *map(_meaning, ends))


def _meaning(content: Content) -> str:
    if content.results:
        # Agents shorten old results as they go.
        return digest(*(result.call_id for result in content.results))
    media = map(identity, content.media)
    return digest(content.role, content.text.strip(), *media, *(call.id for call in content.calls))
