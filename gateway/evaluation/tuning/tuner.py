"""Runs the search on some conversations, within a time limit, and checks its choice on the others."""

import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.core.errors import OperatorError
from gateway.evaluation.totals import rates_for
from gateway.evaluation.tuning.search import Point, is_climbing, is_enough, ladder, neighbours, ranked, uncut
from gateway.evaluation.tuning.trials import Outcome, Traffic, run_trial, start_worker
from gateway.upstreams.tariffs import tariffs
from policies.schema.policy import merged
from policies.text.jsontext import Json

_ONE_IN = 3
"""One conversation in so many is held out."""
_FEW_CONVERSATIONS, _FEW_CHECKS = 5, 30
_FOR_THE_SEARCH = 0.75
"""The share of the time. The rest is for the check."""
_MOST_CHECKED = 4
_MOST_WORKERS = 16
_FULL = {"window": False}


class Tuning(Struct, frozen=True):
    base: str
    min_recall: float
    tuned_on: int
    held_out: int
    tried: list[Point]
    full: Point
    today: Point
    choice: Point
    checked: dict[str, Point]
    """On the conversations that were held out: `today` and `choice`, as far as there was time."""
    notes: Sequence[str] = ()

    @property
    def keep_today(self) -> bool:
        """Today's policy remembers enough throughout, and the choice saves nothing where it was checked, if it was."""
        today, choice = self.today, self.choice
        if "today" in self.checked:
            today, choice = self.checked["today"], self.checked["choice"]
        # Where neither cuts anything, the news is that the full history is the cheapest.
        saves_nothing = today.cost <= choice.cost if today.cuts else today.cost < choice.cost
        return saves_nothing and all(is_enough(point, self.min_recall) for point in (self.today, today))


@contextmanager
def workers_for(traffic: Traffic) -> Iterator[tuple[ProcessPoolExecutor, int]]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, _MOST_WORKERS)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), start_worker, (traffic,))
    try:
        yield pool, count
    finally:
        pool.shutdown(cancel_futures=True)


class Tuner:
    def __init__(
        self,
        config: Config,
        workers: tuple[ProcessPoolExecutor, int],
        conversations: int,
        seconds: float,
        progress: Callable[[int, int], None],
        *,
        labelled: bool,
    ) -> None:
        self._config, (self._pool, cores), self._seconds, self._progress = config, workers, seconds, progress
        self._labelled, self._started = labelled, time.time()
        self._held_out = list(range(1, conversations, _ONE_IN))
        self._tuned_on = [n for n in range(conversations) if n not in self._held_out]
        self._full: dict[int, Outcome] = {}
        self._at_once = max(2, cores // max(len(self._tuned_on), 1))

    def tune(self, policy: str | None, min_recall: float) -> Tuning:
        full, today = self._baselines(_FULL, self._whole(policy, {}) if policy else None)
        self._full = dict(zip(self._tuned_on, full, strict=True))
        if not sum(outcome.counts["checks"] for outcome in full):
            raise OperatorError(
                "No reply takes an id, a path or a phrase from an earlier message, so there is nothing to measure. "
                "Give a file with questions; `ctxmode eval --example` prints one."
            )
        policies, used = self._config.router.policies, sum((outcome.policies for outcome in today), Counter[str]())
        base = policy or max(used, key=lambda name: (policies[name].window is not None, used[name]))
        if (settings := policies[base]).window is None:
            raise OperatorError(f'The policy "{base}" cuts nothing. Name one that does, such as --policy hybrid.')
        if len(used) > 1:
            # What other policies remembered, such as `full` for a recording, is no credit to this one.
            (today,) = self._baselines(self._whole(base, {}))
        now = self._point(today, self._tuned_on)
        known = [replace(now, setting={"budget": settings.budget})] if now.cuts and settings.has_ceiling else []
        points, finished = self._search(base, min_recall, full, known)
        choice, checked = self._check(base, ranked(points, min_recall), min_recall)
        sizes, whole = (len(self._tuned_on), len(self._held_out)), self._point(full, self._tuned_on)
        tuning = Tuning(base, min_recall, *sizes, points, whole, now, choice, checked)
        return replace(tuning, notes=list(self._notes(tuning, finished=finished, is_mixed=len(used) > 1)))

    def _baselines(self, *policies: Json | None) -> list[list[Outcome]]:
        if not all(played := self._played(policies, self._tuned_on, _FOR_THE_SEARCH)):
            raise OperatorError("The time ran out before the first replay. Raise --time-limit, or lower --limit.")
        return played

    def _search(
        self, base: str, min_recall: float, full: list[Outcome], known: list[Point]
    ) -> tuple[list[Point], bool]:
        """`known` is today's setting, which must be beaten."""
        prompt, largest = (max(getattr(outcome, name) for outcome in full) for name in ("prompt", "largest"))
        policy = self._config.router.policies[base]
        rungs, points = [rung for rung in ladder(prompt, largest) if all(rung != p.setting for p in known)], [*known]
        while True:
            climbed = [point for rung in rungs for point in points if point.setting == rung]
            waiting = rungs[len(climbed) :]
            if not (waiting and is_climbing(climbed, min_recall)):
                tried = points or [self._point(full, self._tuned_on, uncut(largest))]
                waiting = [*neighbours(tried, min_recall, policy, prompt), *waiting]
            # Each few results change what is worth trying.
            batch = list({str(setting): setting for setting in waiting}.values())[: self._at_once]
            played = self._played([self._whole(base, setting) for setting in batch], self._tuned_on, _FOR_THE_SEARCH)
            points += (self._point(o, self._tuned_on, setting) for setting, o in zip(batch, played, strict=True) if o)
            if not (batch and all(played)):
                return [*points, self._point(full, self._tuned_on, uncut(largest))], not batch

    def _check(self, base: str, best: list[Point], min_recall: float) -> tuple[Point, dict[str, Point]]:
        """If the best falls short on the others, the next best that remember more are tried."""
        held, choice = self._held_out, best[0]
        first = [_FULL, self._whole(base, choice.setting or {}), self._whole(base, {})]
        full, chosen, today = self._played(first, held, 1)
        if not (full and chosen and sum(outcome.counts["checks"] for outcome in full)):
            return choice, {}
        self._full |= dict(zip(held, full, strict=True))
        checked = {"choice": self._point(chosen, held)} | ({"today": self._point(today, held)} if today else {})
        for _ in range(_MOST_CHECKED):
            # It must make up at least half of what was missing.
            least = choice.recall + (min_recall - checked["choice"].recall) / 2
            safer = next(
                (p for p in best if is_enough(p, min(max(least, min_recall), 100)) and p.cost > choice.cost), None
            )
            if is_enough(checked["choice"], min_recall) or safer is None:
                break
            if not (outcomes := self._played([self._whole(base, safer.setting or {})], held, 1)[0]):
                break
            choice, checked["choice"] = safer, self._point(outcomes, held)
        return choice, checked

    def _notes(self, tuning: Tuning, *, finished: bool, is_mixed: bool) -> Iterator[str]:
        choice, checked, min_recall = tuning.choice, tuning.checked, tuning.min_recall
        settings = self._config.router.policies[tuning.base]
        if tuning.keep_today:
            yield f'"{tuning.base}" as it is today remembers enough, and tuning saves nothing. Keep it.'
        elif not is_enough(choice, min_recall):
            yield f"No setting that was tried reaches {min_recall:g}% within its budget. This one comes nearest."
        elif not choice.cuts or choice.cost >= 100:
            yield "The full history is the cheapest way to remember that much of these conversations."
            if not (settings.transcript or settings.retrieval):
                yield f'"{tuning.base}" has no transcript and no retrieval. --policy hybrid tunes one that has both.'
        if not choice.cuts:
            yield "This budget only just holds them, and cuts any that is longer."
        elif not self._labelled:
            yield "Only what replies quoted was checked. A file with questions also checks what you know to matter."
        if choice.has_tool:
            yield (
                "The recall tool stays on. No model calls it in a replay, so a real one may remember more, "
                "and each call costs a further request."
            )
        for name in (choice.setting or {}).get("layers", ()):
            yield f'It changes the room of your layer "{name}". Only questions about its text measure what that loses.'
        if "choice" not in checked:
            why = "The time ran out" if self._held_out and time.time() > self._deadline(1) else "There were too few"
            yield f"{why} to check the choice on conversations that it was not tuned on."
        elif not is_enough(checked["choice"], min_recall):
            yield f"On the conversations that were held out, it reaches only {checked['choice'].recall:g}%."
        elif choice is not ranked(tuning.tried, min_recall)[0]:
            yield "A cheaper setting fell short on the conversations that were held out, so those helped to choose."
        if tuning.tuned_on + tuning.held_out < _FEW_CONVERSATIONS or choice.checks < _FEW_CHECKS:
            yield (
                f"These are too few to rely on: give at least {_FEW_CONVERSATIONS} long conversations, with "
                f"{_FEW_CHECKS} checks among those that are tuned on."
            )
        if not finished:
            yield "The search stopped at its time limit. A larger --time-limit may find something cheaper."
        if is_mixed:
            yield (
                f'Routes or headers chose several policies. Every row but the full history plays "{tuning.base}" '
                "on all requests, and --policy names another."
            )

    def _whole(self, base: str, setting: Json) -> Json:
        return merged(self._config.router.policies[base].model_dump(exclude_unset=True), setting)

    def _deadline(self, share: float) -> float:
        return self._started + share * self._seconds

    def _played(self, policies: Sequence[Json | None], numbers: list[int], share: float) -> list[list[Outcome]]:
        """For each policy, an outcome for each conversation, or none if the time ran out."""
        deadline = self._deadline(share)
        futures = [[self._pool.submit(run_trial, n, policy, deadline) for n in numbers] for policy in policies]
        played = []
        for some in futures:
            outcomes = [outcome for future in some if (outcome := future.result())]
            played.append(outcomes if len(outcomes) == len(numbers) else [])
            self._progress(int(time.time() - self._started), int(self._seconds))
        return played

    def _point(self, outcomes: list[Outcome], numbers: list[int], setting: Json | None = None) -> Point:
        full = [self._full[n] for n in numbers]
        bills = [
            [bill for o in some for bill in (*o.input.items(), *o.summariser.items())] for some in (outcomes, full)
        ]
        rates, _ = rates_for({tier for some in bills for tier, _ in some}, tariffs(self._config.settings))
        cost, whole = (sum(rates[tier].cost(tokens) for tier, tokens in some) for some in bills)
        counts, all_told = (sum((outcome.counts for outcome in some), Counter[str]()) for some in (outcomes, full))
        return Point(
            recall=round(100 * sum(outcome.remembered for outcome in outcomes) / max(counts["checks"], 1), 1),
            cost=round(100 * cost / (whole or 1), 1),
            tokens=round(100 * counts["tokens"] / max(all_told["tokens"], 1), 1),
            cuts=counts["cuts"],
            over_budget=round(counts["over_budget"] / max(counts["requests"], 1), 3),
            checks=counts["checks"],
            setting=setting,
            layers=tuple(sorted({name for outcome in outcomes for name in outcome.layers})),
            without_tool=round(counts["without_tool"] / max(counts["requests"], 1), 3),
            has_tool=counts["with_tool"] > 0,
        )
