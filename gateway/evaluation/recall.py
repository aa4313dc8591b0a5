"""Asks each question at the end of its conversation, and measures how much of its evidence reaches the model."""

from collections.abc import Sequence

from msgspec import Struct

from gateway.evaluation.answers import ask, is_right
from gateway.evaluation.chats import Caller, Chat, Question
from gateway.evaluation.evidence import Prompt
from gateway.evaluation.notes import Notes
from gateway.evaluation.sandbox import Bench, Sandbox
from gateway.evaluation.totals import percent
from gateway.pipeline.attempt import Attempt
from policies.dialects.known import CHAT
from policies.text.jsontext import Json


class Score(Struct, frozen=True):
    conversation: str
    question: str
    pieces: int
    missing: tuple[str, ...]
    tokens: int
    reply: str | None
    right: bool | None
    """None where the model was not asked."""
    kind: str


class Evaluation:
    def __init__(self, bench: Bench, policies: Sequence[str | None], *, play: bool, asks: bool) -> None:
        self._bench, self._play, self._asks, self._notes = bench, play, asks, Notes(bench)
        self._scores = {Sandbox(bench, policy): list[Score]() for policy in policies}
        self._unsaid: list[str] = []

    async def score(self, chat: Chat, caller: Caller) -> None:
        """No question sees another, or its cut, so their order does not matter."""
        has_others = any(policy.past_chats for policy in self._bench.config.router.policies.values())
        if not (chat.questions or has_others):
            return
        whole = Prompt(map(CHAT.read, chat.messages))
        unsaid = {piece: None for q in chat.questions for piece in q.evidence if not whole.has_evidence(piece)}
        unsaid = {} if has_others and chat.user else unsaid
        answered = [(messages, reply) for messages, reply in chat.turns() if reply]
        for sandbox, scores in self._scores.items():
            sandbox.begin()
            # The last turn brings the whole chat into the user's memories.
            for messages, reply in answered if self._play else answered[-1:] * has_others:
                await sandbox.answer(await sandbox.plan(chat.call(messages, caller)), caller.reply(reply))
            await sandbox.end()
            self._notes.add_model_calls(sandbox.store.model_calls)
            if not self._play:
                sandbox.begin()
            new = [await self._score(sandbox, chat, question, caller) for question in chat.questions]
            unsaid = {piece: None for piece in unsaid if any(piece in score.missing for score in new)}
            scores += new
        self._unsaid += [f'"{piece[:60]}" ({chat.place})' for piece in unsaid]

    def report(self) -> Json:
        notes = self._notes.all()
        if self._unsaid:
            notes.append(
                f"{len(self._unsaid):,} piece(s) of evidence are not in their conversation, such as {self._unsaid[0]}. "
                "Unless they are in a document, no policy can send them."
            )
        return {"results": [_result(sandbox.name, scores) for sandbox, scores in self._scores.items()], "notes": notes}

    async def _score(self, sandbox: Sandbox, chat: Chat, question: Question, caller: Caller) -> Score:
        attempt, missing = await missing_evidence(sandbox, chat, question, caller)
        self._notes.add(attempt)
        reply = await ask(self._bench.upstreams, attempt) if self._asks and question.answers else None
        right = None if reply is None else is_right(reply, question.answers)
        pieces, tokens = len(question.evidence), attempt.plan.total
        return Score(chat.id, question.text, pieces, missing, tokens, reply, right, question.kind)


async def missing_evidence(
    sandbox: Sandbox, chat: Chat, question: Question, caller: Caller
) -> tuple[Attempt, tuple[str, ...]]:
    attempt = await sandbox.plan(chat.call(chat.asking(question), caller))
    prompt = Prompt(map(caller.dialect.read, attempt.plan.messages))
    return attempt, tuple(piece for piece in question.evidence if not prompt.has_evidence(piece))


def _result(name: str, scores: list[Score]) -> Json:
    asked = [score for score in scores if score.right is not None]
    kinds = sorted({score.kind for score in scores} - {""})
    return {
        "name": name,
        **_recall(scores),
        "single": _recall([score for score in scores if score.pieces == 1]),
        "multiple": _recall([score for score in scores if score.pieces > 1]),
        "kinds": {kind: _recall([score for score in scores if score.kind == kind]) for kind in kinds},
        "complete": percent(sum(not score.missing for score in scores), len(scores)),
        "mean_tokens": round(sum(score.tokens for score in scores) / max(1, len(scores))),
        "asked": len(asked),
        "right": percent(sum(bool(score.right) for score in asked), len(asked)),
        "misses": [score for score in scores if score.missing or score.right is False],
    }


def _recall(scores: list[Score]) -> Json:
    found = sum(1 - len(score.missing) / score.pieces for score in scores)
    return {"questions": len(scores), "recall": percent(found, len(scores))}
