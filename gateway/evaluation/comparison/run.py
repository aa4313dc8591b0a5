"""Asks the sampled turns under both policies, and has each pair of answers judged in both orders.

A turn is won or lost only if the two verdicts agree, so a judge that prefers one position makes ties.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from gateway.config.loader import Config
from gateway.evaluation.comparison.asking import LeftOut, Said, answer_to
from gateway.evaluation.comparison.journal import Journal
from gateway.evaluation.comparison.judge import INSTRUCTIONS, Case, Judge, Verdict
from gateway.evaluation.comparison.sample import Chosen, Progress, Sample, draw_sample
from gateway.evaluation.comparison.score import score_of
from gateway.evaluation.comparison.turns import Traffic, Turn
from gateway.evaluation.notes import Notes
from gateway.evaluation.sandbox import Bench, Sandbox
from gateway.pipeline.attempt import Attempt
from policies.text.jsontext import Json, digest, dumps

T = TypeVar("T")

_FEW_CONVERSATIONS = 5
_QUESTION = 500


class Judged(Struct, frozen=True):
    snapshot: str
    """Or the turn's place in a file."""
    conversation: str
    question: str
    answers: list[str]
    """The baseline's, and the candidate's."""
    margins: list[int]
    """For the candidate, in each order. Empty if the answers were the same."""
    reason: str
    """The judge's, when it saw the baseline's answer first."""
    is_abridged: bool

    @property
    def result(self) -> int:
        return (min(self.margins, default=0) > 0) - (max(self.margins, default=0) < 0)


class Comparison:
    def __init__(
        self, config: Config, traffic: Traffic, policies: Sequence[str], judge: str | None, size: int, journal: Journal
    ) -> None:
        self._traffic, self._policies, self._judge, self._journal = traffic, policies, judge, journal
        self._sides = [digest(str(side), _settings_of(config, name)) for side, name in enumerate(policies)]
        self._key = digest(*self._sides, judge or "", INSTRUCTIONS)
        self._size, self._run = size, digest(self._key, traffic.key, str(size))
        self._left_out = Counter[str]()

    async def sample(self, bench: Bench, progress: Progress) -> Sample:
        """That of a run that was stopped, if there is one: by now the newest sessions may be others."""
        stopped, judge = self._journal.get(self._run, Sample), Judge(bench, self._judge)
        if stopped and self.waiting(stopped):
            return stopped
        return await draw_sample(bench, self._traffic, self._policies, judge, self._size, progress)

    def waiting(self, sample: Sample) -> list[Chosen]:
        return [turn for turn in sample.turns if self._judged(turn.key) is None]

    async def ask(self, bench: Bench, sample: Sample, progress: Progress) -> None:
        self._journal.put(self._run, sample)
        waiting, judge, notes = self.waiting(sample), Judge(bench, self._judge), Notes(bench)
        sandboxes, done = [Sandbox(bench, policy) for policy in self._policies], len(sample.turns) - len(waiting)
        progress(done, len(sample.turns))
        for conversation in dict.fromkeys(turn.conversation for turn in waiting):
            wanted = {turn.key for turn in waiting if turn.conversation == conversation}
            for turn in await self._traffic.begin(bench, conversation, sandboxes):
                attempts = [await turn.plan(sandbox) for sandbox in sandboxes]
                if turn.key in wanted:
                    wanted.remove(turn.key)
                    for attempt in attempts:
                        notes.add(attempt)
                    try:
                        await self._compare(bench, judge, conversation, turn, attempts)
                    except LeftOut as reason:
                        self._left_out[str(reason)] += 1
                    progress(done := done + 1, len(sample.turns))
                if not wanted:
                    break
                for sandbox, attempt in zip(sandboxes, attempts, strict=True):
                    await turn.end(sandbox, attempt)
            for sandbox in sandboxes:
                await sandbox.end()
            self._left_out["the session has been deleted"] += len(wanted)
            notes.add_model_calls(row for sandbox in sandboxes for row in sandbox.store.model_calls)
            self._keep(notes.all())
        self._journal.put(self._run, None)

    def report(self, sample: Sample) -> Json:
        judged = [found for turn in sample.turns if (found := self._judged(turn.key))]
        results, notes = [(turn.conversation, turn.result) for turn in judged], self._notes()
        conversations = len({turn.conversation for turn in judged})
        if 0 < conversations < _FEW_CONVERSATIONS:
            notes.append("The turns come from few conversations, so the result says little about others.")
        if abridged := sum(turn.is_abridged for turn in judged):
            notes.append(f"The judge's window was too small for the whole history at {abridged:,} of the turns.")
        worst_first = sorted(judged, key=lambda turn: (turn.result, sum(turn.margins)))
        return {
            "baseline": self._policies[0],
            "candidate": self._policies[1],
            "requests": sample.requests,
            "eligible": sample.eligible,
            "conversations": conversations,
            "score": score_of(results) if results else None,
            "same_answers": sum(not turn.margins for turn in judged),
            "orders_disagree": sum(any(turn.margins) and not turn.result for turn in judged),
            "left_out": dict(self._left_out + Counter(sample.left_out)),
            "turns": [msgspec.to_builtins(turn) | {"result": turn.result} for turn in worst_first],
            "notes": notes,
        }

    def _notes(self) -> list[str]:
        return self._journal.get(self._key, list[str]) or []

    def _keep(self, notes: list[str]) -> None:
        """They are true of the answers, so a later run that uses those says them too."""
        if (joined := [*dict.fromkeys([*self._notes(), *notes])]) != self._notes():
            self._journal.put(self._key, joined)

    def _judged(self, turn: str) -> Judged | None:
        return self._journal.get(digest(self._key, turn), Judged)

    async def _compare(
        self, bench: Bench, judge: Judge, conversation: str, turn: Turn, attempts: Sequence[Attempt]
    ) -> None:
        def answer(side: int) -> Awaitable[Said]:
            key = digest(self._sides[side], turn.key)
            return self._journal.once(key, Said, lambda: answer_to(bench, attempts[side], turn.requester))

        def verdict(case: Case, first: Said, second: Said) -> Awaitable[Verdict]:
            key = digest(case.key(first, second), turn.key)
            return self._journal.once(key, Verdict, lambda: judge.verdict(case, first, second))

        old, new = await _both(answer(0), answer(1))
        margins, reason, is_abridged = [], "", False
        if old != new:
            case = await judge.case(turn, attempts, [old, new])
            usual, swapped = await _both(verdict(case, old, new), verdict(case, new, old))
            margins, reason, is_abridged = [usual.for_second, -swapped.for_second], usual.reason, case.is_abridged
        question = next((content.text for content in reversed(turn.history) if content.role == "user"), "")
        answers = [str(old), str(new)]
        judged = Judged(turn.name, conversation, question[:_QUESTION], answers, margins, reason, is_abridged)
        self._journal.put(digest(self._key, turn.key), judged)


def _settings_of(config: Config, policy: str) -> bytes:
    """An answer is used again only while these are the same."""
    models = {name: (model.base_url, model.name, model.litellm) for name, model in config.settings.models.items()}
    return dumps([config.router.policies[policy].model_dump_json(), config.settings.upstream.base_url, models])


async def _both(one: Awaitable[T], other: Awaitable[T]) -> tuple[T, T]:
    """If one fails, the other is still finished and kept, since it is being paid for."""
    first, second = await asyncio.gather(one, other, return_exceptions=True)
    if isinstance(first, BaseException):
        raise first
    if isinstance(second, BaseException):
        raise second
    return first, second
