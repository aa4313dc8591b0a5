"""The gateway's own questions to a model, in an API that its upstream has and with room for it to think."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from gateway.upstreams.catalogue import listing_for, provider_of
from gateway.upstreams.paths import APIPath
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target
from policies.dialects.base import ReplyReader
from policies.dialects.chat.requests import NEWER_LIMIT, OLDER_LIMIT
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT, DIALECTS, MESSAGES, RESPONSES
from policies.text.jsontext import Json, dumps, with_fields

_ROOM_TO_THINK = 4000
_OF_THE_CLIENTS_TURN = ("x-codex-", "x-openai-")


@dataclass(frozen=True, slots=True)
class OwnChat:
    messages: list[Json]
    """Plain text, as chat completions spells it."""
    reply_tokens: int
    extra: Mapping[str, Any] = field(default_factory=dict)
    spare: int | None = None
    """What the model's window has left beside the messages and the reply, if that is known."""


@dataclass(frozen=True, slots=True)
class OwnReply:
    reader: ReplyReader
    text: str

    @classmethod
    def of(cls, dialect: Dialect, answer: Any) -> "OwnReply":
        (reader := dialect.replies.reader(1)).read_whole(dumps(answer))
        return cls(reader, "".join(dialect.read(raw).text for raw in reader.reply()))


class OwnChats:
    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._worked: LRUCache[tuple[str | None, str], tuple[Dialect, bool]] = LRUCache(1000)
        """By model, the API that it has answered in, and whether it wants the newer name for the output limit."""

    async def ask(
        self,
        target: Target,
        question: OwnChat,
        beside: Target,
        path: APIPath,
        headers: Mapping[str, str],
        timeout: float,
    ) -> OwnReply:
        """`beside` is the model that the client has asked at `path`. Raises `CallFailed`.

        An upstream that lacks one API is asked in the next, and one that refuses a name for the output limit is asked
        with the other.
        """
        model, listing = (target.base_url, target.name), listing_for(target)
        # A model that the table lacks may be one that thinks.
        room = _ROOM_TO_THINK if listing.supports_reasoning or listing.mode is None else 0
        tokens = question.reply_tokens + (room if question.spare is None else min(room, max(question.spare, 0)))
        headers = {name: value for name, value in headers.items() if not name.startswith(_OF_THE_CLIENTS_TURN)}

        async def call(dialect: Dialect, newer: bool) -> OwnReply:
            texts = map(CHAT.read, question.messages)
            body: Json = {"store": False} if dialect is RESPONSES else {}
            body = dialect.requests.with_messages(body, [dialect.messages.new(m.role, m.text) for m in texts])
            body = dialect.requests.with_options(body, model=target.name, output_limit=tokens, newer=newer)
            where, body = path.asking_in(dialect).on(target), with_fields(body, question.extra)
            reply = OwnReply.of(dialect, await self._upstreams.call(target, where, body, headers, timeout))
            self._worked[model] = dialect, newer
            return reply

        worked, newer = self._worked.get(model, (None, target.wants_newer_limit))
        untried = [worked] if worked else list(dict.fromkeys(_dialects(target, question, beside, path)))
        while True:
            try:
                return await call(dialect := untried.pop(0), newer)
            except CallFailed as failure:
                other_name = (OLDER_LIMIT if newer else NEWER_LIMIT).encode()
                if dialect is CHAT and failure.status in (400, 422) and other_name in failure.body:
                    return await call(dialect, not newer)
                if not untried or failure.status not in (404, 405) or target.name.encode() in failure.body:
                    raise


def _dialects(target: Target, question: OwnChat, beside: Target, path: APIPath) -> Iterator[Dialect]:
    """The likeliest first. An operator's `extra` fields are written for chat completions."""
    if target.settings.litellm:
        yield CHAT
        return
    if not question.extra and target.base_url == beside.base_url:
        yield path.dialect
    elif not question.extra and provider_of(target) == "anthropic":
        yield MESSAGES
    yield from DIALECTS.values()
