"""What is known of each model's window, and of how its count of tokens compares with ours."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import LRUCache, TTLCache

from gateway.upstreams.catalogue import listing_for
from gateway.upstreams.discovery import Probe
from gateway.upstreams.overflow import Overflow
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target
from policies.budget import ModelLimit

_ASK_AGAIN, _ASK_AGAIN_AFTER_FAILURE = 60, 2
_FORGET_OVERFLOW = 3600
"""A server may be restarted with a larger window."""
_HIGHEST_RATIO = 3.0
_SMALLEST_SAMPLE = 300
"""Below this, what a chat template adds outweighs the text."""
_TRUNCATED = 0.5

_Model = tuple[str | None, str]


@dataclass(slots=True)
class _Report:
    window: int | None = None
    expires: float = 0
    answered: bool = False
    asking: asyncio.Task[None] | None = None


class Limits:
    """What is learned from requests is kept by tenant: one tenant's text or errors must not shrink another's budget."""

    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._reports: LRUCache[_Model, _Report] = LRUCache(2000)
        self._learned: TTLCache[tuple[str, _Model], int] = TTLCache(10_000, _FORGET_OVERFLOW)
        self._ratios: LRUCache[tuple[str, _Model], float] = LRUCache(10_000)

    async def close(self) -> None:
        asking = [report.asking for report in self._reports.values() if report.asking]
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)

    async def of(self, target: Target, tenant: str, headers: Mapping[str, str], *, may_load: bool = True) -> ModelLimit:
        window, source = target.settings.context_window, "the config"
        if window is None:
            window, source = await self._reported(Probe(self._upstreams, target, headers), may_load), "the upstream"
        if window is None:
            window, source = listing_for(target).window, "LiteLLM's table"
        learned = self._learned.get((tenant, _model(target)))
        # The table may be out of date in either direction. The config's and the server's word is only ever lowered.
        if learned and (window is None or learned < window or source == "LiteLLM's table"):
            window, source = learned, "an overflow error"
        ratio = self._ratios.get((tenant, _model(target)), 1.0)
        return ModelLimit(window, source if window else "", target.settings.usable_share, round(ratio, 2))

    def learn_overflow(self, target: Target, tenant: str, overflow: Overflow, estimate: int, used: ModelLimit) -> None:
        key = (tenant, _model(target))
        if overflow.measured and estimate >= _SMALLEST_SAMPLE:
            self._ratios[key] = _bounded(overflow.measured / estimate)
        elif overflow.limit and overflow.limit == used.window:
            self._ratios[key] = _bounded(used.ratio * 1.25)
        # With no figure, all that is known is that this was too much.
        self._learned[key] = overflow.limit or max(1024, int(estimate * used.ratio))

    def learn_usage(self, target: Target, tenant: str, estimate: int, reported: int) -> None:
        if estimate < _SMALLEST_SAMPLE or seems_truncated(estimate, reported):
            return
        key, seen = (tenant, _model(target)), _bounded(reported / estimate)
        known = self._ratios.get(key, seen)
        # Up fast and down slowly: an underestimate costs a failed request, an overestimate only a little room.
        self._ratios[key] = known + (seen - known) * (0.5 if seen > known else 0.1)

    async def _reported(self, probe: Probe, may_load: bool) -> int | None:
        report = self._reports.get(model := _model(probe.target)) or self._reports.setdefault(model, _Report())
        if report.asking is None and time.monotonic() >= report.expires:
            report.asking = asyncio.create_task(self._ask(probe, report, may_load))
        if report.asking and not report.answered:
            await asyncio.shield(report.asking)
        return report.window

    async def _ask(self, probe: Probe, report: _Report, may_load: bool) -> None:
        try:
            report.window = await probe.window(may_load=may_load and report.window is None) or report.window
            if may_load or report.window:
                report.answered, report.expires = True, time.monotonic() + _ASK_AGAIN
        except CallFailed as failure:
            # One caller's bad key says nothing of the upstream. One that hangs must not delay every request.
            report.answered = report.answered or failure.timed_out
            report.expires = time.monotonic() + (0 if failure.status == 401 else _ASK_AGAIN_AFTER_FAILURE)
        finally:
            report.asking = None


def seems_truncated(estimate: int, reported: int) -> bool:
    """No tokenizer is twice as thrifty as ours, so the server has dropped part of the prompt without saying so."""
    return estimate >= _SMALLEST_SAMPLE and 0 < reported < _TRUNCATED * estimate


def _model(target: Target) -> _Model:
    return target.base_url, target.name


def _bounded(ratio: float) -> float:
    return min(max(ratio, 1.0), _HIGHEST_RATIO)
