"""Answers the model's calls of the recall tool, and prepares the request that gives it the answers.

Every round fits the budget of the first, and none of them joins the thread.
"""

import time

from msgspec.structs import asdict, replace

from gateway.core.tasks import computed
from gateway.pipeline.exchange import Exchange, Round
from gateway.pipeline.rendering import with_steps
from gateway.retrieval.searcher import Searcher
from policies.dialects.content import ToolCall, ToolResult
from policies.layers.recall_answers import document_page, message_page, question_in, search_results
from policies.layers.recall_tool import LEAST_ROOM, NAME
from policies.text.jsontext import Json, dumps
from policies.text.tokens import clip

_MOST_CALLS = 4
_A_RESULT = 30
"""Tokens for the framing of one, and for a note."""
_NOT_RUN = f"Not run, since {NAME} was called first. Call it again if you still need it."
_OTHERS_NOT_RUN = "\nYour other calls were not run. Make them again if you still need them."
_LAST = f"\n{NAME} cannot be called again. Go on with what you have."


async def next_round(exchange: Exchange, searcher: Searcher) -> bool:
    """Returns False if the model is not waiting for an answer."""
    attempt, recalling = exchange.attempt, exchange.recalling
    if not (recalling and recalling.splicer.asks and (settings := attempt.policy.recall_tool)):
        return False
    dialect, count, rounds = attempt.request.dialect, attempt.plan.inputs.count, recalling.rounds

    def size(messages: list[Json]) -> int:
        return sum(dialect.messages.tokens_of(raw, count) for raw in messages)

    sent = rounds[-1].tokens_sent if rounds else attempt.plan.total
    left = min(attempt.plan.inputs.budget, attempt.plan.total + settings.max_tokens) - sent
    recalling.reader.end()
    step = recalling.reader.reply()
    calls = [call for raw in step for call in dialect.read(raw).calls]
    ours = [call for call in calls if call.name == NAME]
    is_abridged = not ours or len(calls) > _MOST_CALLS or size(step) + _A_RESULT * len(calls) > left // 3
    if is_abridged:
        # Its reasoning and its other calls would take the room of the answers.
        ours = ours[: min(_MOST_CALLS, max(left // (2 * LEAST_ROOM), 1))] or [ToolCall("recall", NAME, "{}")]
        is_abridged, calls = len(ours) < len(calls), [_briefly(call) for call in ours]
        step = dialect.messages.composed("assistant", calls)
    left -= size(step) + _A_RESULT * (len(calls) + is_abridged)
    is_last = len(rounds) + 1 == settings.rounds or left < 2 * LEAST_ROOM
    room = (left if is_last else left // 2) // sum(call.name == NAME for call in calls)

    answers: list[str] = []
    for call in calls:
        text = await _answer(exchange, searcher, call, answers, room) if call.name == NAME else _NOT_RUN
        answers.append(clip(text, max(room, _A_RESULT), count))
    answers[-1] += _OTHERS_NOT_RUN * is_abridged + _LAST * is_last
    results = [ToolResult(call.id, text) for call, text in zip(calls, answers, strict=True)]
    step += dialect.messages.composed("tool", results)
    rounds.append(Round(step, calls, answers, sent + size(step), time.time(), dialect.replies.reader(1)))
    recalling.splicer.begin_round(is_last=is_last)
    steps = [raw for done in rounds for raw in done.step]
    body = with_steps(attempt.request, attempt.plan, attempt.sent, steps, is_last=is_last)
    exchange.outgoing = replace(exchange.outgoing, body=body)
    return True


def _briefly(call: ToolCall) -> ToolCall:
    asked = {name: value for name, value in asdict(question_in(call.arguments)).items() if value}
    return replace(call, arguments=dumps(asked).decode())


async def _answer(exchange: Exchange, searcher: Searcher, call: ToolCall, beside: list[str], room: int) -> str:
    attempt, asked = exchange.attempt, question_in(call.arguments)
    request, plan = attempt.request, attempt.plan
    if asked.document and not asked.message and (shelves := await searcher.shelves_for(request, attempt.policy)):
        return await computed(lambda: document_page(plan.context, shelves, asked, room), long=True)
    if asked.message or not asked.query:
        return await computed(lambda: message_page(plan.context, asked, room), long=True)
    found = await searcher.search_for(request, attempt.conversation, plan.inputs, asked.query)
    earlier = (text for done in exchange.rounds for text in done.answers)
    window = (plan.window.content(message).text for message in plan.window.messages)
    in_view = "".join([*(block.text for block in plan.blocks), *window, *earlier, *beside])
    return await computed(lambda: search_results(plan.context, *found, in_view, room), long=True)
