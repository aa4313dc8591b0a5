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
from policies.thread.matching import before_last_reply, through_last_reply
from policies.thread.messages import Thread

_TITLE = 80
_ENDS = 4
"""A chat is known by its length and by this many messages at each end, or else by twice as many at its end."""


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
        try:
            for link in (_link(request, opening), _link(request, before_last_reply(opening), "tidied")):
                for name in await self._store.linked(link):
                    if len(opening) >= 2 * _ENDS or name not in self._taken:
                        return name
            for link in _loose_links(request, opening):
                if len(names := set(await self._store.linked(link))) == 1:
                    return names.pop()
        except StoreError:
            return request.identity.opening
        return secrets.token_hex(12)


def links_to(request: ClientRequest, reply: Thread, *, is_continued: bool) -> list[str]:
    """What the chat's next request may hold: this turn, perhaps tidied, or after an edit only the turn before.

    What comes before a chat's first question may be examples that many people's chats share. So it leads to this chat
    only if the chat `is_continued`, which means that the gateway saw that turn answered.
    """
    messages = request.unresolved or request.messages
    before = through_last_reply(messages)
    asked = messages[:-1] if messages and messages[-1].role == "assistant" else messages
    answered = Contents(request.dialect, [*asked.raws, *(message.raw for message in reply)])
    links = [_link(request, answered), _link(request, before_last_reply(answered), "tidied")]
    edit = _link(request, before) if is_continued and len(before) >= _ENDS else ""
    return [*links, edit, *(_loose_links(request, answered) or ["", ""])]


def title_of(thread: Thread) -> str:
    said = (message.text[: 2 * _TITLE] for message in thread[: 2 * _ENDS] if message.role == "user")
    return " ".join(" / ".join(said).split())[:_TITLE]


def _link(request: ClientRequest, messages: Contents, kind: str = "") -> str:
    who, api = request.identity, "" if request.dialect is CHAT else request.dialect.name
    ends = (*messages[:_ENDS], *messages[_ENDS:][-_ENDS:])
    return digest(who.tenant, who.user, who.agent, kind + api, str(len(messages)), *map(_meaning, ends))


def _loose_links(request: ClientRequest, messages: Contents) -> list[str]:
    """The last messages alone, with and without the last question.

    They find a chat whose client drops its oldest messages, or adds something to the newest question only.
    """
    ending = list(messages[-4 * _ENDS :])
    is_asked = [content.role != "assistant" and not content.results for content in ending]
    end = next((n + 1 for n in reversed(range(len(ending))) if is_asked[n]), 0)
    start = next((n + 1 for n in reversed(range(end)) if not is_asked[n]), 0)
    if not start:
        return []
    versions = (ending, ending[:start] + ending[end:])
    return [digest(*_whose(request), "ending", *map(_meaning, version[-2 * _ENDS :])) for version in versions]


def _whose(request: ClientRequest) -> tuple[str, ...]:
    who = request.identity
    return who.tenant, who.user, who.agent, request.dialect.name


def _meaning(content: Content) -> str:
    if content.results:
        # Agents shorten old results as they go.
        return digest(*(result.call_id for result in content.results))
    media = map(identity, content.media)
    return digest(content.role, content.text.strip(), *media, *(call.id for call in content.calls))
