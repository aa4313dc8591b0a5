"""The steps that an agent needs in order to go on: its plan, its skills, what the user said, and its newest views.

They stay as the steps that they were, so a tool's text never stands in a user's message. A step that shows the state
of a file stays only together with every later call that may have changed that file.
"""

from collections.abc import Iterator
from functools import partial

from policies.candidates import Offer, Step
from policies.dialects.content import SetText
from policies.layers.base import Context, Layer, Shares
from policies.layers.plan_input import PlanInput
from policies.layers.tool_results import fitted_text
from policies.schema.policy import WorkingStateSettings
from policies.schema.tool_results import ToolResultsSettings
from policies.text.reasons import because
from policies.thread.adaptation import Shown
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message
from policies.thread.steps import task_messages
from policies.tool_results.changes import later_changes
from policies.tool_results.kept import kept_in, referred_to, still_needed
from policies.tool_results.remarks import asides, unusual_results

_SHARE = 0.35
_FOR_REMARKS, _FOR_A_COMMAND = 0.25, 0.15
"""Shares of its room: for what was said on the way, and for what one command has printed."""
_LEAST_STEPS, _SAMPLED, _A_CALL = 8, 80, 100
"""Views keep room in the window for 8 typical steps. That is the median result of the last 80 messages, plus 100."""
_MOST_VIEWS = 8
_LEAST = 150
"""No result is shortened to fewer tokens than this."""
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
        if rules is None or not 0 < context.reach <= message.position:
            return form
        for kept in kept_in(context.thread, message, rules):
            earlier = referred_to(context.thread, kept, rules)
            position = earlier.message.position if earlier else context.reach
            if earlier and position < context.reach and context.kept.get(position, 0) == 0:
                # The budget moves a little with every request, and this text must not.
                most = 2 ** (max(context.free // 2, _LEAST).bit_length() - 1)
                again = earlier.message.derived(
                    ("again", earlier.nth, most), partial(fitted_text, request, earlier.message, earlier.text, most)
                )
                text = f"{content.results[kept.nth].text}\n\n[That earlier result, again:]\n{again}"
                content = content.edited(SetText(text, kept.nth))
        return form if content is form.content else Shown.counted(content, context.count, because("brought_back"))

    def _steps(self, context: Context) -> Iterator[Step]:
        thread, room = context.thread, context.room
        rules = context.request.policy.tool_results or _NO_RULES

        def step(position: int, limit: int | None = None, within: float = room) -> Step:
            return Step(position, limit, later_changes(thread, thread[position], context.cut, rules), int(within))

        yield from (Step(m.position) for m in task_messages(thread) if m.has_media and m.position < context.reach)
        needed, views = still_needed(thread, context.reach, rules)
        spent = 0
        for n, kept in enumerate(needed):
            # A large one leaves half of the room to those after it.
            rest = sum(other.message.tokens + _A_CALL for other in needed[n + 1 : n + 1 + _MOST_VIEWS])
            most = max(room - spent - min(rest, (room - spent) // 2) - 2 * _A_CALL, _LEAST)
            along = later_changes(thread, kept.message, context.cut, rules) if kept.subject else ()
            yield Step(kept.message.position, None if kept.message.tokens <= most else most, along)
            spent += min(kept.message.tokens, most) + _A_CALL

        for_remarks = min(room, spent + _FOR_REMARKS * room)
        for message in asides(thread, context.cut):
            yield step(message.position, 0 if message.is_result else None, for_remarks + _FOR_REMARKS * room)
        yield from (step(m.position, None, for_remarks) for m in unusual_results(thread, context.reach, rules))

        for_views = min(room, self._for_views(context))
        for n, view in enumerate(views[:_MOST_VIEWS]):
            is_file = view.rule.refers_back or view.rule.writes
            if is_file or view.message.tokens <= _FOR_A_COMMAND * room:
                yield step(view.message.position, None, for_views)
            if is_file and not n and view.message.tokens > for_views - spent - 4 * _A_CALL >= _LEAST:
                yield step(view.message.position, (for_views - spent) * 3 // 4 - _A_CALL, for_views)

    def _for_views(self, context: Context) -> int:
        if not self.settings.is_auto("share"):
            return context.room
        results = sorted(m.tokens for m in context.thread[-_SAMPLED:] if m.is_result) or [0]
        others = sum(section.tokens for section in (context.request.checkpoint or Checkpoint()).sections)
        return context.free - others - _LEAST_STEPS * (results[len(results) // 2] + _A_CALL)
