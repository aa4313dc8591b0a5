"""One attempt's round trip to the upstream, as far as it got."""

import time
from dataclasses import dataclass, field
from typing import Literal

from gateway.core.api_errors import APIError
from gateway.pipeline.attempt import Attempt
from policies.dialects.base import ReplyReader
from policies.dialects.overflow import Overflow

Outcome = Literal["ok", "error", "overflow", "unreachable", "timeout", "incomplete", "cancelled", "rejected", "refused"]
NOT_MANAGED = b"x-context-managed", b"false"


@dataclass(slots=True)
class Exchange:
    attempt: Attempt
    reader: ReplyReader
    outcome: Outcome = "cancelled"
    """Until something else is known."""
    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    body: bytes = b""
    """A reply that is not relayed as it arrives."""
    problem: str = ""
    overflow: Overflow | None = None
    streaming: bool = False
    """The client has been sent the start of this reply, so there can be no other attempt."""
    sent_at: float = field(default_factory=time.perf_counter)
    first_token_at: float | None = None

    @classmethod
    def of(cls, attempt: Attempt) -> "Exchange":
        return cls(attempt, attempt.request.dialect.replies.reader(attempt.options.choices))

    def fail(self, refusal: APIError) -> None:
        self.outcome = "timeout" if refusal.status == 504 else "incomplete" if self.streaming else "unreachable"
        self.problem = refusal.message
        if not self.streaming:
            self.status, self.body, self.headers = (
                refusal.status,
                refusal.body(self.attempt.request.dialect),
                [(b"content-type", b"application/json")],
            )

    @property
    def comparable_prompt_tokens(self) -> int | None:
        """The upstream's count, unless it includes media, which are only estimated, or what the gateway never saw."""
        reported, attempt = self.reader.usage.prompt, self.attempt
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
