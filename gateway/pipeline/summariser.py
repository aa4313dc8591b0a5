"""Has a model extend a summary by one piece, in a request of its own."""

import time
from collections.abc import Callable, Sequence

from msgspec import Struct

from gateway.config.loader import Config
from gateway.core.identity import Identity
from gateway.core.tasks import computed
from gateway.store.rows import Row
from gateway.upstreams.limits import Limits
from gateway.upstreams.own_chats import OwnChat, OwnChats, OwnReply
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import Target, target_for
from policies.dialects.known import CHAT
from policies.dialects.overflow import overflow_in
from policies.planner.budget import ModelLimit
from policies.schema.summary import ProfileSettings, Record
from policies.summary.merge import absorb
from policies.summary.prompt import Piece, next_piece
from policies.summary.reply import UnusableReply
from policies.text.jsontext import dumps
from policies.text.tokens import Count
from policies.thread.checkpoint import Entry, Summary
from policies.thread.messages import Thread

_UNKNOWN_WINDOW = 8000
_SMALLEST_WINDOW = 1500


class SummaryRequest(Struct, frozen=True):
    """What is to be summarised, and on whose account."""

    config: Config
    identity: Identity
    requester: Requester
    policy: str
    settings: Record
    thread: Thread
    until: int
    others: Sequence[Entry] = ()
    """For a profile, the entries that did not come from this thread."""
    snapshot: str = ""
    """The id of the snapshot whose turn started it, if one did."""

    __repr__ = object.__repr__  # It holds a key.

    @property
    def target(self) -> Target:
        return summariser_of(self.config, self.settings, self.requester)


def summariser_of(config: Config, settings: Record, requester: Requester) -> Target:
    """The model that the settings name, or else the request's own."""
    if settings.model or requester.target is None:
        return target_for(config.settings, settings.model)
    return requester.target


class SummaryResult(Struct, frozen=True):
    summary: Summary | None
    error: str
    call: Row
    """For `model_calls`."""
    retry_after: float = 0


AfterCall = Callable[[SummaryRequest, SummaryResult], None]


class Summariser:
    def __init__(
        self, upstreams: Upstreams, limits: Limits, count: Count, after_call: Sequence[AfterCall] = ()
    ) -> None:
        self._after_call = after_call
        self.upstreams, self.limits, self.count, self._own_chats = upstreams, limits, count, OwnChats(upstreams)

    def piece(self, order: SummaryRequest, summary: Summary, limit: ModelLimit, failures: int) -> Piece:
        """After `failures` in a row it is smaller, in case its size was the cause."""
        window = int(min(limit.context_window or _UNKNOWN_WINDOW, limit.too_much or 10**9) / limit.ratio)
        if failures > 1:
            window = min(window, max(_SMALLEST_WINDOW, _UNKNOWN_WINDOW >> min(failures - 2, 8)))
        return next_piece(order.settings, order.thread, summary, order.until, window, self.count, order.others)

    async def extend(self, order: SummaryRequest, summary: Summary, failures: int = 0) -> SummaryResult:
        settings, target, started = order.settings, order.target, time.time()
        headers = order.requester.headers
        limit = await self.limits.of(target, order.identity, headers)
        piece = await computed(lambda: self.piece(order, summary, limit, failures), long=True)
        estimate = sum(CHAT.messages.tokens_of(message, self.count) for message in piece.messages)
        spare = (
            limit.context_window - int(1.1 * limit.ratio * estimate) - piece.max_tokens
            if limit.context_window
            else None
        )
        question = OwnChat(piece.messages, piece.max_tokens, settings.extra, spare)

        reply, extended, error, retry_after = OwnReply.of(CHAT, None), None, "", 0.0
        try:
            reply = await self._own_chats.ask(target, question, order.requester, settings.timeout)
            text = _finished_text(reply)
            extended = await computed(
                lambda: absorb(settings, order.thread, summary, piece, text, self.count), long=True
            )
        except CallFailed as failure:
            error, retry_after = str(failure), failure.retry_after
            overflow = overflow_in(failure.status, failure.body, lambda: dumps([piece.messages, dict(headers)]))
            # Without a stated limit, the next piece is smaller anyway, and the chat's own budget is left alone.
            if overflow and overflow.limit and overflow.limit != limit.context_window:
                self.limits.learn_overflow(target, order.identity, overflow, estimate, limit)
        except UnusableReply as unusable:
            error = str(unusable)
        reader = reply.reader
        call = {
            "at": started,
            "purpose": "profile" if isinstance(settings, ProfileSettings) else "summary",
            "policy": order.policy,
            "model": target.model,
            "error": error or None,
            "prompt_tokens": reader.usage.prompt or estimate * reader.complete,
            "completion_tokens": reader.usage.completion or self.count(reply.text) * reader.complete,
            "cached_tokens": reader.usage.cached,
            "ms": round(1000 * (time.time() - started), 1),
        }
        result = SummaryResult(extended, error, call, retry_after)
        for observe in self._after_call:
            observe(order, result)
        return result


def _finished_text(reply: OwnReply) -> str:
    reader = reply.reader
    if reader.is_cut_off:
        raise UnusableReply("the reply was cut off. If the model thinks first, turn that off in the summary's `extra`")
    if not reader.complete or reader.is_filtered or not reader.reply():
        raise UnusableReply("the reply is not a finished message")
    return reply.text
