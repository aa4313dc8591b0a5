"""Answers the model's calls of the recall tool, and prepares the request that gives it the answers.

A round only appends to the first request, so the provider's cache holds. None of them joins the thread. Every round
fits the budget, unless the model's own signed reasoning, which must be sent back whole, leaves no room for an answer.
"""

import time
from contextlib import suppress

from msgspec.structs import asdict, replace

from gateway.core.tasks import computed
from gateway.pipeline.exchange import Exchange, Recalling, Round
from gateway.pipeline.rendering import with_steps
from gateway.retrieval.searcher import Searcher
from gateway.snapshots.detail import RoundForm
from gateway.store.database import StoreError
from policies.candidates import Section
from policies.dialects.content import RemoveReasoning, SetText, ToolCall, ToolResult
from policies.dialects.fields import parsed
from policies.layers.recall_answers import chat_pages, document_page, message_pages, plain, question_in, search_results
from policies.layers.recall_tool import LEAST_ROOM, NAME
from policies.schema.policy import RecallToolSettings
from policies.text.jsontext import Json, dumps
from policies.text.tokens import clip

_MOST_CALLS = 4
_MOST_TURNS = 100
_A_RESULT = 30
"""Tokens for the framing of one, and for a note."""
_NOT_RUN = f"Not run, since {NAME} was called first. Call it again if you still need it."
_OTHERS_NOT_RUN = "\nYour other calls were not run. Make them again if you still need them."
_LAST = f"\n{NAME} cannot be called again. Go on with what you have."


async def next_round(exchange: Exchange, searcher: Searcher) -> bool:
    """Returns False if the model is not waiting for an answer."""
    attempt, recalling, settings = exchange.attempt, exchange.recalling, exchange.attempt.policy.recall_tool
    if not (recalling and settings and exchange.is_waiting):
        return False
    request, plan, rounds = attempt.request, attempt.plan, recalling.rounds
    # Forbidding the tool changes the prompt and misses the cache, so it is done only if telling the model has failed.
    is_forced = recalling.is_refused or bool(rounds and rounds[-1].is_last)
    if is_forced:
        sent = plan.total if recalling.is_refused else rounds[-1].tokens_sent
        form: RoundForm = "plain" if recalling.is_refused else "last_bound" if plan.binding else "last"
        rounds.append(Round([], [], [], sent, time.time(), request.dialect.replies.reader(1), is_last=True, form=form))
    else:
        rounds.append(await _answered(exchange, recalling, settings, searcher))
    steps = [raw for done in rounds for raw in done.step]
    body = dumps(with_steps(request.dialect, attempt.sent.body, steps, rounds[-1].form))
    recalling.splicer.begin_round(is_last=is_forced)
    exchange.outgoing = replace(exchange.outgoing, body=body)
    return True


async def _answered(
    exchange: Exchange, recalling: Recalling, settings: RecallToolSettings, searcher: Searcher
) -> Round:
    """A round may fill half of the room that is left, and the last may fill all of it."""
    plan, dialect, rounds = exchange.attempt.plan, exchange.attempt.request.dialect, recalling.rounds
    count, sent = plan.inputs.count, rounds[-1].tokens_sent if rounds else plan.total

    def size(messages: list[Json]) -> int:
        return sum(dialect.messages.tokens_of(raw, count) for raw in messages)

    def without_reasoning(messages: list[Json]) -> list[Json]:
        return [dialect.edited(raw, [RemoveReasoning()]) for raw in messages]

    in_budget = plan.inputs.budget - sent
    allowed = settings.max_tokens - sum(size(without_reasoning(done.step)) for done in rounds)
    step = recalling.reader.reply()
    made = calls = [call for raw in step for call in dialect.read(raw).calls]
    left = min(in_budget, allowed)
    is_long = len(calls) > _MOST_CALLS or size(step) + _A_RESULT * len(calls) > left // 3
    if is_long or not any(call.name == NAME for call in calls):
        step = _reduced(exchange, recalling, step, min(_MOST_CALLS, max(left // (2 * LEAST_ROOM), 1)))
        calls = [call for raw in step for call in dialect.read(raw).calls]
    has_dropped = len(calls) < len(made)
    framing = _A_RESULT * (len(calls) + has_dropped)
    bare = size(without_reasoning(step)) + framing
    left = min(allowed - bare, max(in_budget - size(step) - framing, min(in_budget - bare, LEAST_ROOM)))
    is_last = len(rounds) + 1 == settings.rounds or left < 2 * LEAST_ROOM
    room = (left if is_last else left // 2) // sum(call.name == NAME for call in calls)

    answers: list[Section] = []
    for call in calls:
        answer = await _answer(exchange, searcher, call, answers, room) if call.name == NAME else plain(_NOT_RUN)
        answers.append(replace(answer, text=clip(answer.text, max(room, _A_RESULT), count)))
    answers[-1] = replace(answers[-1], text=answers[-1].text + _OTHERS_NOT_RUN * has_dropped + _LAST * is_last)
    results = [ToolResult(call.id, answer.text) for call, answer in zip(calls, answers, strict=True)]
    step += dialect.messages.composed("tool", results)
    return Round(step, calls, answers, sent + size(step), time.time(), dialect.replies.reader(1), is_last)


def _reduced(exchange: Exchange, recalling: Recalling, step: list[Json], most: int) -> list[Json]:
    """The step with at most so many calls of the tool, and without what would take the room of their answers."""
    dialect, count = exchange.attempt.request.dialect, exchange.attempt.plan.inputs.count
    calls = [call for raw in step for call in dialect.read(raw).calls]
    ours = [n for n, call in enumerate(calls) if call.name == NAME][:most]
    if not ours:
        # The call was too malformed to be sent back.
        return dialect.messages.composed("assistant", [ToolCall("recall", NAME, "{}")])
    arguments = (_briefly(call.arguments) if n in ours else None for n, call in enumerate(calls))
    contents = map(dialect.read, recalling.splicer.reduced(step, arguments))
    return [c.edited(SetText(clip(c.text, _A_RESULT, count))).raw if c.text.strip() else c.raw for c in contents]


def _briefly(arguments: str) -> str:
    understood = dumps({name: value for name, value in asdict(question_in(arguments)).items() if value}).decode()
    return understood if 2 * len(understood) < len(arguments) or not parsed(arguments) else arguments


async def _answer(exchange: Exchange, searcher: Searcher, call: ToolCall, beside: list[Section], room: int) -> Section:
    attempt, asked = exchange.attempt, question_in(call.arguments)
    request, plan = attempt.request, attempt.plan
    reader = searcher.memory_reader(request, attempt.conversation, attempt.policy) if asked.chat else None
    if reader and (asked.messages or not asked.query):
        with suppress(StoreError):
            turns = await reader.chat(asked.chat, asked.messages, _MOST_TURNS)
            return await computed(lambda: chat_pages(plan.context, turns, asked, room), long=True)
        return plain("That chat cannot be read just now.")
    if asked.document and not asked.messages and (indexes := await searcher.indexes_for(request, attempt.policy)):
        return plain(await computed(lambda: document_page(plan.context, indexes, asked, room), long=True))
    if asked.messages or not asked.query:
        return plain(await computed(lambda: message_pages(plan.context, asked, room), long=True))
    found = await searcher.search_for(request, attempt.conversation, plan.inputs, asked.query)
    earlier = (answer for done in exchange.rounds for answer in done.answers)
    window = (plan.window.content(message).text for message in plan.window.messages)
    in_view = "".join([*(block.text for block in plan.blocks), *window, *(a.text for a in (*earlier, *beside))])
    return await computed(lambda: search_results(plan.context, *found, in_view, room), long=True)
