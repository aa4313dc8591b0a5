"""The steps that an agent needs in order to go on: its plan, its skills, what the user said, and its newest views.

They stay as the steps that they were, so a tool's text never stands in a user's message. A step that shows the state
of a file or an object stays only together with every later call that may have changed it.
"""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from policies.candidates import Offer, Step
from policies.dialects.content import SetText
from policies.layers.base import LINE_TOKENS, Context, Layer, Shares
from policies.layers.plan_input import PlanInput
from policies.layers.tool_results import fitted_text
from policies.schema.policy import WorkingStateSettings
from policies.schema.tool_results import ToolResultsSettings
from policies.text.reasons import because
from policies.thread.adaptation import Shown
from policies.thread.messages import Message
from policies.thread.steps import task_messages
from policies.tool_results.changes import files_in_aside, later_changes
from policies.tool_results.kept import LOOK_BACK, marked, rare_calls, referred_to, views
from policies.tool_results.remarks import asides, later_note, unusual_results
from policies.tool_results.uses import Use, uses_in, uses_of

_SHARE = 0.35
_FOR_ASIDES, _FOR_REMARKS = 0.5, 0.15
"""Shares of its room: for what was said beside tool results, and for unusual results and rare calls, each."""
_LEAST_STEPS = 12
"""Views keep room in the window for this many typical steps."""
_MOST_OF_A_KIND = 40
"""It offers no more asides, unusual results or views than this, so that a cut stays quick."""
_A_CALL = 100
"""The tokens that are allowed for the call of a step."""
_NO_RULES = ToolResultsSettings()


class WorkingState(Layer[WorkingStateSettings]):
    lasts, quotes_thread = "cut", True

    def room(self, request: PlanInput, shares: Shares) -> int:
        if not self.settings.is_auto("share"):
            return shares.assured
        return min(int(_SHARE * shares.free), self.settings.max_tokens)

    def offer(self, context: Context) -> Offer:
        return Offer(self._steps(context))

    def form(self, context: Context, message: Message, form: Shown, limit: int | None) -> Shown:
        """A brief result that points at an earlier one, as "unchanged" does, gets that text if it is no longer sent."""
        request, rules, content = context.request, context.request.policy.tool_results, form.content
        if rules is None or not rules.keeps or not context.reach or message.position < context.cut:
            return form
        for use in uses_in(context.thread, message):
            earlier = referred_to(context.thread, use, rules)
            if earlier and earlier.position < context.reach and context.kept.get(earlier.position, 0) == 0:
                # The budget moves a little with every request, and this text must not.
                most = 2 ** (max(context.free // 2, _A_CALL).bit_length() - 1)
                holder = context.thread[earlier.position]
                fitted = partial(fitted_text, request, holder, earlier.result.text, most)
                again = holder.derived(("again", earlier.nth, most), fitted)
                text = f"{content.results[use.nth].text}\n\n[That earlier result, again:]\n{again}"
                content = content.edited(SetText(text, use.nth))
        return form if content is form.content else Shown.counted(content, context.count, because("brought_back"))

    def _steps(self, context: Context) -> Iterator[Step]:
        thread, room, reach = context.thread, context.room, context.reach
        rules = context.request.policy.tool_results or _NO_RULES
        uses = list(uses_of(thread, thread))
        recent = [use for use in uses if use.position >= reach - LOOK_BACK]

        def step(position: int, within: float, limit: int | None = None) -> Step:
            along = later_changes(thread, position, context.cut, rules, as_stub=limit == 0)
            return Step(position, limit, along, int(within))

        def old(ranked: list[Use]) -> list[Use]:
            return [use for use in ranked if use.position < reach][:_MOST_OF_A_KIND]

        def step_of_one(use: Use, within: float) -> Step:
            """Longer results in the same message are shortened to the length of this one."""
            message = thread[use.position]
            results = len(message.content.results)
            limit = results * (context.count(use.result.text) + LINE_TOKENS) if results > 1 else message.tokens
            return step(use.position, within, limit if limit < message.tokens else None)

        yield from (Step(m.position) for m in task_messages(thread) if m.has_media and m.position < reach)
        spent = 0
        for use, limit in _marked_within(context, uses, rules):
            yield step(use.position, room, limit) if use.files and use.looks_like_read else Step(use.position, limit)
            spent += (limit or thread[use.position].tokens) + _A_CALL

        said, within = asides(thread, context.cut)[:_MOST_OF_A_KIND], spent + _FOR_ASIDES * room
        for message in said:
            whole = step(message.position, within, 0 if message.is_result else None)
            replaced_by = later_note(thread, message)
            for one in [whole] if files_in_aside(message) else _at_any_rate(whole):
                yield replace(one, along=(*one.along, *replaced_by))

        within = min(within, spent + sum(message.tokens + _A_CALL for message in said)) + _FOR_REMARKS * room
        for use in old(unusual_results(recent, rules)):
            whole = step_of_one(use, within + use.result.failed * _FOR_REMARKS * room)
            yield from _at_any_rate(whole) if use.has_failed else [whole]
        for use, newer in rare_calls(recent, rules):
            if use.position < reach:
                alone = step_of_one(use, within + _FOR_REMARKS * room)
                yield replace(alone, along=(*alone.along, *(later.position for later in newer)))

        within = min(room, self._for_views(context, recent))
        yield from (step(use.position, within) for use in old(views(recent, rules)))

    def _for_views(self, context: Context, uses: list[Use]) -> float:
        if not self.settings.is_auto("share"):
            return context.room
        sizes = sorted(context.thread[use.position].tokens for use in uses) or [0]
        others = sum(s.tokens for s in context.request.checkpoint.sections) if context.request.checkpoint else 0
        return context.free - others - _LEAST_STEPS * (sizes[len(sizes) // 2] + _A_CALL)


def _marked_within(context: Context, uses: list[Use], rules: ToolResultsSettings) -> Iterator[tuple[Use, int | None]]:
    """What rules keep, and what a newer result points at, each with the tokens that it has to be shortened to."""
    thread, room = context.thread, context.room
    pointed_at = (referred_to(thread, use, rules) for use in uses if use.position >= context.cut)
    needed = [use for use in (*marked(uses, rules), *filter(None, pointed_at)) if use.position < context.reach]
    rest = sum(thread[use.position].tokens + _A_CALL for use in needed)
    for use in needed:
        size = thread[use.position].tokens
        rest -= size + _A_CALL
        # A large one leaves up to half of the room to those after it.
        most = max(room - min(rest, room // 2) - 2 * _A_CALL, _A_CALL)
        yield use, None if size <= most else most
        room -= min(size, most) + _A_CALL


def _at_any_rate(step: Step) -> list[Step]:
    """The user's words matter more than the call that they came with, so its newest change will do if not all fit."""
    return [step, replace(step, along=step.along[-1:])] if len(step.along) > 1 else [step]
