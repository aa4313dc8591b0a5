"""What stands in for the upstream when no model may be called."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from gateway.core.identity import Identity
from gateway.pipeline.summariser import Summariser, SummaryRequest, SummaryResult
from gateway.upstreams.discovery import Probe
from gateway.upstreams.limits import Limits
from gateway.upstreams.pool import Upstreams
from gateway.upstreams.target import Target
from policies.dialects.known import CHAT
from policies.planner.budget import ModelLimit
from policies.thread.checkpoint import Summary

REPLY_SHARE = 0.1
"""How long a summariser's reply is taken to be, beside its request."""


class RecordedLimits(Limits):
    """Takes a model's window and calibration from the log, where serving would have learned them upstream."""

    def __init__(self, upstreams: Upstreams, *, may_ask: bool = False) -> None:
        super().__init__(upstreams)
        self.recorded: dict[str, ModelLimit] = {}
        self._may_ask = may_ask

    async def of(
        self, target: Target, who: Identity, headers: Mapping[str, str], *, may_load: bool = True
    ) -> ModelLimit:
        limit = await super().of(target, who, headers, may_load=may_load)
        if (known := self.recorded.get(target.model)) is None:
            return limit
        if known.context_window and not target.settings.context_window:
            limit = replace(limit, context_window=known.context_window, source="log")
        return replace(limit, ratio=known.ratio)

    async def _reported(self, probe: Probe, may_load: bool) -> int | None:
        return await super()._reported(probe, may_load) if self._may_ask else None


class SilentSummariser(Summariser):
    """Prepares each request that serving would make and counts it. It writes no notes."""

    async def extend(self, order: SummaryRequest, summary: Summary, failures: int = 0) -> SummaryResult:
        limit = await self.limits.of(order.target, order.identity, order.requester.headers)
        piece = self.piece(order, summary, limit, failures)
        asked = sum(CHAT.messages.tokens_of(message, self.count) for message in piece.messages)
        call = {"at": time.time(), "model": order.target.model, "error": None, "prompt_tokens": asked}
        call["completion_tokens"] = min(piece.max_tokens, int(REPLY_SHARE * asked))
        return SummaryResult(Summary(order.thread[piece.covered - 1].id, piece.covered), "", call)
