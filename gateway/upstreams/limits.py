"""What is known of each model's window, and of how its count of tokens compares with ours."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median_low

from cachetools import LRUCache, TTLCache

from gateway.core.identity import Identity
from gateway.upstreams.catalogue import listing_for
from gateway.upstreams.discovery import Probe
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target
from policies.dialects.overflow import Overflow
from policies.planner.budget import ModelLimit, WindowSource

_ASK_AGAIN, _ASK_AGAIN_AFTER_FAILURE = 60, 2
_FORGET_OVERFLOW = 3600
"""A server may be restarted with a larger window."""
_HIGHEST_RATIO = 3.0
_SMALLEST_SAMPLE = 300
"""Below this, what a chat template adds outweighs the text."""
_TRUNCATED = 0.5
_SESSIONS_HEARD = 8
_LEAST_GUESS = 1024

_Model = tuple[str | None, str]


@dataclass(slots=True)
class _Report:
    window: int | None = None
    expires: float = 0
    answered: bool = False
    asking: asyncio.Task[None] | None = None


@dataclass(slots=True, frozen=True)
class _Calibration:
    ratio: float
    drops_reasoning: bool = False


class Limits:
    """A window that the provider states holds for the tenant. What is inferred from a request holds for its session."""

    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._reports: LRUCache[_Model, _Report] = LRUCache(2000)
        self._stated: TTLCache[tuple[str, _Model], int] = TTLCache(10_000, _FORGET_OVERFLOW)
        self._guesses: TTLCache[tuple[str, _Model], int] = TTLCache(10_000, _FORGET_OVERFLOW)
        self._calibrations: LRUCache[tuple[str, _Model], _Calibration] = LRUCache(10_000)
        self._heard: LRUCache[tuple[str, _Model], dict[str, float]] = LRUCache(10_000)
        """By tenant, the ratios of its latest sessions."""

    async def close(self) -> None:
        asking = [report.asking for report in self._reports.values() if report.asking]
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)

    async def of(
        self, target: Target, who: Identity, headers: Mapping[str, str], *, may_load: bool = True
    ) -> ModelLimit:
        model, window = _model(target), target.settings.context_window
        source: WindowSource = "config"
        if window is None:
            window, source = await self._reported(Probe(self._upstreams, target, headers), may_load), "upstream"
        if window is None:
            window, source = listing_for(target).window, "table"
        stated = self._stated.get((who.tenant, model))
        # The table may be out of date in either direction. The config's and the server's word is only ever lowered.
        if stated and (window is None or stated < window or source == "table"):
            window, source = stated, "overflow"
        # A new session starts from what most others have shown, and one alone is never most.
        own = self._calibrations.get((who.key, model))
        ratio = own.ratio if own else median_low([1.0, *self._heard.get((who.tenant, model), {}).values()])
        return ModelLimit(
            window,
            source,
            target.settings.usable_share,
            round(ratio, 2),
            self._guesses.get((who.key, model)),
            bool(own and own.drops_reasoning),
        )

    def learn_overflow(
        self, target: Target, who: Identity, overflow: Overflow, estimate: int, used: ModelLimit, *, media: bool = False
    ) -> None:
        """`media`: the prompt had some, whose price the gateway only guesses."""
        model = _model(target)
        if overflow.limit:
            self._stated[who.tenant, model] = overflow.limit
        if overflow.measured and not media:
            if estimate >= _SMALLEST_SAMPLE:
                self._calibrate(model, who, _Calibration(_bounded(overflow.measured / estimate), used.drops_reasoning))
        elif overflow.limit in (None, used.context_window):
            # All that is known is that this was too much.
            self._guesses[who.key, model] = max(_LEAST_GUESS, int(estimate * used.ratio))

    def forget_guess(self, target: Target, who: Identity) -> None:
        """Sending less was no remedy, so the size of the history was not the cause."""
        self._guesses.pop((who.key, _model(target)), None)

    def learn_usage(self, target: Target, who: Identity, estimate: int, reported: int, old_reasoning: int = 0) -> None:
        """`old_reasoning` is the part of the estimate that some chat templates drop."""
        if estimate < _SMALLEST_SAMPLE or seems_truncated(estimate - old_reasoning, reported):
            return
        known = self._calibrations.get((who.key, model := _model(target)))
        drops = old_reasoning >= estimate / 2 and reported < estimate - old_reasoning / 2
        seen = _bounded(reported / (estimate - old_reasoning * drops))
        before = known.ratio if known else seen
        # Up fast and down slowly: an underestimate costs a failed request, an overestimate only a little room.
        ratio = before + (seen - before) * (0.5 if seen > before else 0.1)
        self._calibrate(model, who, _Calibration(ratio, drops or bool(known and known.drops_reasoning)))

    def _calibrate(self, model: _Model, who: Identity, calibration: _Calibration) -> None:
        self._calibrations[who.key, model] = calibration
        heard = self._heard.setdefault((who.tenant, model), {})
        heard[who.key] = calibration.ratio
        if len(heard) > _SESSIONS_HEARD:
            del heard[next(iter(heard))]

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
