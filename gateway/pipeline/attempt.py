"""A request under one policy, as it is about to be sent, and the names under which its results are stored."""

import secrets
from typing import Literal

from msgspec import Struct, field

from gateway.core.session_ids import scope_of
from gateway.pipeline.rendering import Rendered
from gateway.sessions.conversation import Conversation
from gateway.sessions.profiles import Profile
from gateway.sessions.request import ClientRequest
from gateway.store.state import Withheld
from gateway.upstreams.reply import Outgoing
from gateway.upstreams.target import Target
from policies.dialects.base import RequestOptions
from policies.planner.budget import Budget
from policies.planner.plan import Plan
from policies.routing.router import Route
from policies.schema.policy import Policy
from policies.schema.summary import Record, SummarySettings
from policies.text.jsontext import digest, dumps
from policies.text.reasons import Explanation
from policies.text.tokens import REQUEST_FRAMING
from policies.thread.adaptation import thought

Retry = Literal["overflow", "media_refused", "expanded", "plain", "fallback"]
RELAYED = "(relayed)"
"""Stands for the policy of a request that is not managed."""


class Remedy(Struct, frozen=True):
    retry: Retry
    withheld: Withheld


class Refusal(Struct, frozen=True):
    """The upstream's first refusal of a request, which the client gets if no remedy helps."""

    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    untried: tuple[Remedy, ...]
    refused: frozenset[str] = frozenset()
    """The hashes of the bodies that have been refused."""


class Attempt(Struct, frozen=True):
    """A request under one policy, ready to be sent."""

    request: ClientRequest
    conversation: Conversation
    route: Route
    target: Target
    budget: Budget
    plan: Plan
    sent: Rendered
    options: RequestOptions
    profile: Profile | None
    summary_by_model: SummarySettings | None
    """The policy's summary, if a model is to write its notes."""
    started: float
    notes: tuple[Explanation, ...] = ()
    """What was left out because something failed."""
    withheld: Withheld = Withheld()
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    follows: str | None = None
    """The id of this request's previous attempt."""
    retries: tuple[Retry, ...] = ()
    """Why there were earlier attempts."""
    refusal: Refusal | None = None

    @property
    def policy(self) -> Policy:
        return self.plan.inputs.policy

    @property
    def memory_scope(self) -> str | None:
        """Whose other chats are to know of this turn, if anyone's."""
        settings, request = self.policy.past_chats, self.request
        return (
            scope_of(settings.scope, request.identity, request.headers) if settings and request.is_remembered else None
        )

    @property
    def outgoing(self) -> Outgoing:
        return Outgoing(self.request.path.on(self.target), self.sent.data, self.sent.headers)

    @property
    def tokens_history(self) -> int:
        """What would be sent if nothing were cut."""
        inputs, sources = self.plan.inputs, self.plan.tokens
        thread = inputs.thread[-1].total if inputs.thread else 0
        return sources.get("system", 0) + sources.get("tools", 0) + thread + REQUEST_FRAMING

    @property
    def messages_added(self) -> int:
        return self.conversation.added_to(self.request.messages)

    @property
    def old_reasoning(self) -> int:
        """The tokens that were counted for the reasoning of earlier turns."""
        window, count = self.plan.window, self.plan.inputs.count
        if not window.messages:
            return 0
        earlier = window.messages[: window.place(window.messages[-1].turn_start)]
        return sum(thought(m, count) for m in earlier if m.role == "assistant" and m.position not in window.changes)

    @property
    def has_media(self) -> bool:
        window = self.plan.window.messages
        return (
            bool(window) and window[-1].last_result_or_media >= window[0].position and any(m.has_media for m in window)
        )

    @property
    def tokens_received(self) -> int:
        thread, sent = self.conversation.thread, len(self.request.messages)
        held = thread[-sent - 1].total if len(thread) > sent else 0
        return self.tokens_history - held - (0 if self.request.system else self.plan.tokens.get("system", 0))


def summary_shape(settings: Record) -> str:
    """A summary serves every policy that asks for the same fields in the same words, whatever its budget."""
    return digest(type(settings).__name__, settings.prompt or "", dumps(settings.fields))


def checkpoint_shape(policy: Policy, budget: Budget) -> str:
    """The output limit and the calibration move the budget a little all the time, so they are no part of this."""
    limit = budget.limit
    return digest(
        policy.shape,
        str(min(policy.budget, int(limit.usable * limit.context_window)) if limit.context_window else policy.budget),
    )
