"""One attempt's round trip to the upstream, as far as it got."""

import time
from dataclasses import dataclass, field
from typing import Literal

from gateway.core.api_errors import APIError
from gateway.pipeline.attempt import Attempt
from gateway.snapshots.detail import RoundForm
from gateway.upstreams.reply import Outgoing
from policies.candidates import Section
from policies.dialects.base import ReplyReader
from policies.dialects.content import ToolCall
from policies.dialects.fields import parsed
from policies.dialects.known import SPLICERS
from policies.dialects.overflow import Overflow
from policies.dialects.splicing import Splicer
from policies.layers.recall_tool import NAME
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because

Outcome = Literal["ok", "error", "overflow", "unreachable", "timeout", "incomplete", "cancelled", "rejected", "refused"]
NOT_MANAGED = b"x-context-managed", b"false"


@dataclass(slots=True)
class Round:
    """A step in which the model called the recall tool, and the request that gave it the answers."""

    step: list[Json]
    calls: list[ToolCall]
    answers: list[Section]
    tokens_sent: int
    at: float
    reader: ReplyReader
    """Of the upstream's reply to that request."""
    is_last: bool = False
    """The model has been told that it cannot call the tool again."""
    form: RoundForm = "open"


@dataclass(slots=True)
class Recalling:
    """Stands between the upstream's replies and the client, in an attempt that offers the recall tool."""

    splicer: Splicer
    first: ReplyReader
    rounds: list[Round] = field(default_factory=list)
    is_refused: bool = False
    """The upstream refused a later round of a stream, so the model is asked once more without the tool."""

    @property
    def reader(self) -> ReplyReader:
        return self.rounds[-1].reader if self.rounds else self.first

    def streamed(self, chunk: bytes) -> bytes:
        """A comment keeps the client's connection open while there is nothing to show."""
        self.reader.feed(chunk)
        if self.reader.done and (self.rounds or self.splicer.asks):
            self.check_whole()
        return self.splicer.feed(chunk) or (b"" if self.reader.is_opening else b":\n\n")

    def whole(self, body: bytes) -> bytes:
        self.reader.read_whole(body)
        shown = self.splicer.whole(body)
        self.splicer.asks = self.splicer.asks and self.reader.complete
        return shown

    def check_whole(self) -> None:
        """Raises an error if the round broke off. The client's one reply would not show that."""
        if not (self.reader.complete or self.reader.error):
            raise APIError(502, "upstream_broke", because("failure.ended_early"))


@dataclass(slots=True)
class Exchange:
    attempt: Attempt
    outgoing: Outgoing
    reader: ReplyReader
    """Reads the reply that the client gets."""
    recalling: Recalling | None = None
    outcome: Outcome = "cancelled"
    """Until something else is known."""
    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    body: bytes = b""
    """A reply that is not relayed as it arrives."""
    problem: Explanation = ""
    is_retried: bool = False
    overflow: Overflow | None = None
    streaming: bool = False
    """The client has been sent the start of this reply, so there can be no other attempt."""
    stopped: bool = False
    """The client closed the stream before its end, as a chat UI does when the user presses Stop."""
    sent_at: float = field(default_factory=time.perf_counter)
    first_token_at: float | None = None

    @classmethod
    def of(cls, attempt: Attempt) -> "Exchange":
        dialect = attempt.request.dialect
        recalling = (
            Recalling(SPLICERS[dialect](NAME), dialect.replies.reader(1)) if attempt.plan.offers_recall else None
        )
        return cls(attempt, attempt.outgoing, dialect.replies.reader(attempt.options.choices), recalling)

    @property
    def rounds(self) -> list[Round]:
        return self.recalling.rounds if self.recalling else []

    @property
    def is_waiting(self) -> bool:
        """The model has called the recall tool."""
        return bool(self.recalling and self.recalling.splicer.asks)

    @property
    def first_reader(self) -> ReplyReader:
        """Its usage is that of the request that was planned."""
        return self.recalling.first if self.recalling and self.rounds else self.reader

    def reply(self) -> list[Json]:
        """The messages that join the thread. A stopped reply joins as far as it was delivered."""
        if self.outcome == "ok":
            return self.reader.reply()
        if not self.stopped:
            return []
        dialect = self.attempt.request.dialect
        delivered = [content for choice in self.reader.choices()[:1] for content in dialect.read_choice(choice)]
        calls = [call for content in delivered for call in content.calls]
        if calls and all(parsed(call.arguments) for call in calls):
            return self.reader.reply()
        return [dialect.messages.new("assistant", "".join(content.text for content in delivered))]

    def fail(self, refusal: APIError) -> None:
        if self.recalling:
            self.recalling.splicer.asks = False
        self.outcome = "timeout" if refusal.status == 504 else "incomplete" if self.streaming else "unreachable"
        self.problem = refusal.reason
        if not self.streaming:
            self.status, self.body, self.headers = (
                refusal.status,
                refusal.body(self.attempt.request.dialect),
                [(b"content-type", b"application/json")],
            )

    @property
    def comparable_prompt_tokens(self) -> int | None:
        """The upstream's count, unless it includes media, which are only estimated, or what the gateway never saw."""
        reported, attempt = self.first_reader.usage.prompt, self.attempt
        return (
            None if reported and (attempt.has_media or self.reader.ran_tools or attempt.request.unmanaged) else reported
        )

    @property
    def response_headers(self) -> list[tuple[bytes, bytes]]:
        return [*self.headers, (b"x-context-snapshot", self.attempt.id.encode()), *headers_on(self.attempt)]


def headers_on(attempt: Attempt) -> list[tuple[bytes, bytes]]:
    if attempt.request.unmanaged:
        return [NOT_MANAGED]
    ours = {
        b"x-context-managed": "true",
        b"x-context-policy": attempt.route.policy,
        b"x-context-history-added": str(attempt.messages_added),
        b"x-context-tokens-received": str(attempt.tokens_received),
        b"x-context-tokens-sent": str(attempt.plan.total),
    }
    return [(name, value.encode()) for name, value in ours.items()]
