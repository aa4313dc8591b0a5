"""The gateway's own questions to a model, in an API that its upstream has and with room for it to think."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from gateway.upstreams.catalogue import listing_for, provider_of
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import Target
from policies.dialects.base import ReplyReader
from policies.dialects.chat.requests import NEWER_LIMIT, OLDER_LIMIT
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT, DIALECTS, MESSAGES, RESPONSES
from policies.dialects.overflow import overflow_in
from policies.text.jsontext import Json, dumps, with_fields

_ROOM_TO_THINK = 4000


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
    dialect: Dialect
    reader: ReplyReader

    @classmethod
    def of(cls, dialect: Dialect, answer: Any) -> "OwnReply":
        (reader := dialect.replies.reader(1)).read_whole(dumps(answer))
        return cls(dialect, reader)

    @classmethod
    def streamed(cls, dialect: Dialect, events: bytes) -> "OwnReply":
        (reader := dialect.replies.reader(1)).feed(events)
        reader.end()
        reader.catch_up()
        return cls(dialect, reader)

    @property
    def text(self) -> str:
        return "".join(self.dialect.read(raw).text for raw in self.reader.reply())


class _Manner(Struct, frozen=True):
    """How a model is asked."""

    dialect: Dialect
    newer: bool
    """It wants the newer name for the output limit."""
    streams: bool = False


class OwnChats:
    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._worked: LRUCache[tuple[str | None, str, tuple[Dialect, ...]], _Manner] = LRUCache(1000)
        """By model, and by the APIs that it might have been asked in."""

    async def ask(self, target: Target, question: OwnChat, requester: Requester, timeout: float) -> OwnReply:
        """Raises `CallFailed`.

        An upstream that lacks one API is asked in the next. One that refuses a name for the output limit is asked with
        the other, and one that refuses for any other reason is asked for a stream, since some give nothing else.
        """
        dialects = tuple(dict.fromkeys(_dialects(target, question, requester)))
        model, tried = (target.base_url, target.name, dialects), set()
        manner = self._worked.get(model) or _Manner(dialects[0], target.wants_newer_limit)
        while True:
            tried.add(manner)
            try:
                reply = await self._call(target, question, requester, timeout, manner)
            except CallFailed as failure:
                other = _next_manner(manner, failure, target, dialects)
                if other is None or other in tried:
                    raise
                manner = other
            else:
                self._worked[model] = manner
                return reply

    async def _call(
        self, target: Target, question: OwnChat, requester: Requester, timeout: float, manner: _Manner
    ) -> OwnReply:
        dialect, listing = manner.dialect, listing_for(target)
        # A model that the table lacks may be one that thinks.
        room = _ROOM_TO_THINK if listing.supports_reasoning or listing.mode is None else 0
        tokens = question.reply_tokens + (room if question.spare is None else min(room, max(question.spare, 0)))
        texts = map(CHAT.read, question.messages)
        body: Json = {"store": False} if dialect is RESPONSES else {}
        body = dialect.requests.with_messages(body, [dialect.messages.new(m.role, m.text) for m in texts])
        body = dialect.requests.with_options(body, model=target.name, output_limit=tokens, newer=manner.newer)
        body = with_fields(body | (dialect.requests.STREAMED if manner.streams else {}), question.extra)
        path = requester.path.asking_in(dialect).on(target)
        answer = await self._upstreams.call_for(requester, target, path, body, timeout, dialect)
        return OwnReply.streamed(dialect, answer.data) if answer.is_stream else OwnReply.of(dialect, answer.json())


def _next_manner(manner: _Manner, failure: CallFailed, target: Target, dialects: tuple[Dialect, ...]) -> _Manner | None:
    if failure.status in (404, 405) and target.name.encode() not in failure.body:
        later = dialects[dialects.index(manner.dialect) + 1 :]
        return _Manner(later[0], manner.newer) if later else None
    if failure.status not in (400, 422) or overflow_in(failure.status, failure.body):
        return None
    other_name = OLDER_LIMIT if manner.newer else NEWER_LIMIT
    if manner.dialect is CHAT and other_name.encode() in failure.body:
        return replace(manner, newer=not manner.newer)
    return replace(manner, streams=not manner.streams)


def _dialects(target: Target, question: OwnChat, requester: Requester) -> Iterator[Dialect]:
    """The likeliest first. An operator's `extra` fields are written for chat completions."""
    if target.settings.litellm:
        yield CHAT
        return
    if requester.controls.limits_region and requester.shares_upstream(target):
        # A provider's other APIs may ignore the field that names the region.
        yield requester.path.dialect
        return
    if not question.extra and requester.shares_upstream(target):
        yield requester.path.dialect
    elif not question.extra and provider_of(target) == "anthropic":
        yield MESSAGES
    yield from DIALECTS.values()
