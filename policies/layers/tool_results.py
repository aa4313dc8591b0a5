"""The form in which tool results and media are sent, and the names that outlive their steps.

Calls are never changed. A message's form depends on nothing after it, so the prefix that it is part of stays cached.
"""

from collections.abc import Mapping

from policies.candidates import Item, Offer
from policies.dialects.content import RemoveMedia, SetText
from policies.dialects.dialect import Content
from policies.layers.base import LINE_TOKENS, Context, Layer, Shares
from policies.layers.plan_input import PlanInput
from policies.schema.tool_results import ToolResultsSettings, ToolRule
from policies.text.blocks import Block
from policies.text.reasons import because
from policies.text.tokens import clip
from policies.thread.adaptation import Shown
from policies.thread.messages import Message
from policies.thread.steps import calls_answered_by
from policies.tool_results.excerpts import errors_in
from policies.tool_results.kinds import is_failed_run
from policies.tool_results.mentions import ranked, sought_by, topic_of, wording_of
from policies.tool_results.names import pick
from policies.tool_results.rules import applied
from policies.tool_results.shorten import by_kind
from policies.tool_results.stubs import stub

Rules = tuple[ToolRule | None, ...]
"""One for each of a message's results."""


class ToolResults(Layer[ToolResultsSettings]):
    block = Block("earlier_references", "Paths, ids and names from steps no longer shown:")
    lasts, quotes_thread = "cut", True

    def __init__(self, name: str, settings: ToolResultsSettings) -> None:
        super().__init__(name, settings)
        self.recent_steps = settings.keep

    def room(self, request: PlanInput, shares: Shares) -> int:
        return shares.assured if request.thread[-1].last_result_or_media >= 0 else 0

    def form(self, context: Context, message: Message, form: Shown, limit: int | None) -> Shown:
        request = context.request
        if not limit:
            return shown(request, message, limit == 0)
        key = "shortened", limit, _rules(request, message)
        return message.latest("shortened", key, lambda: _shortened(request, message, limit))

    def offer(self, context: Context) -> Offer:
        """The paths, ids and symbols of the steps that have left, without those that are still in view."""
        request, thread, count = context.request, context.thread, context.count
        if not context.cut or thread[context.cut - 1].last_call < 0:
            return Offer()

        def ruled(message: Message) -> str | None:
            form = shown(request, message, False) if any(_rules(request, message)) else None
            if form and form.reason:
                return form.content.text
            # Of a failed run, the names in its errors matter, and not those of all that passed.
            if len(message.content.results) == 1 and is_failed_run(message.text):
                return message.derived("errors", lambda: "".join(errors_in(message.text))) or None
            return None

        whole = (ruled(thread[at]) or thread[at].full_text for at, limit in context.kept.items() if limit is None)
        in_view = "\n".join([*(section.text for section in context.sections), *whole])
        likely, others = (
            [name for name in names if name not in in_view] for names in ranked(thread, context.cut, ruled)
        )
        # The line costs a break, and its first name may cost more for want of a space before it.
        room = context.room - context.wording.frame_tokens(self.block, count) - LINE_TOKENS // 2
        names = pick(likely, room, count)
        # Every name is paid for on every request, so long shots only top up a short list.
        names += pick(others, room // 2 - count(" ".join(names)), count)
        return Offer([Item(" ".join(names))])


def shown(inputs: PlanInput, message: Message, stubbed: bool) -> Shown:
    """A message under its tool's rule; with `stubbed`, as an old one."""
    if not (message.is_result or (stubbed and message.has_media)):
        return Shown.of(message)
    rules = _rules(inputs, message)
    arrived = message.derived(("arrived", rules), lambda: _arrived(inputs, message, rules))
    if not stubbed or (rules and not _shortenable(rules)):
        return arrived
    key = "stubbed", rules, inputs.reserved > 0
    return message.derived(key, lambda: _stubbed(inputs, message, arrived, _shortenable(rules)))


def _shortened(inputs: PlanInput, message: Message, tokens: int) -> Shown:
    """A message of results within `tokens`, or as small as it can be made."""
    count, whole, which = inputs.count, shown(inputs, message, False), _shortenable(_rules(inputs, message))
    if whole.tokens <= tokens or not which:
        return whole

    def without_text(content: Content) -> int:
        return _with_results(content, dict.fromkeys(which, "")).tokens(count)

    content = whole.content
    # A picture is worth keeping only if the text beside it is not crowded out.
    if content.media and without_text(content) > tokens - count(clip(content.text, tokens // 4, count)):
        content = content.edited(RemoveMedia())
    if content is whole.content or content.tokens(count) > tokens:
        room = (tokens - without_text(content)) // len(which)
        content = _with_results(
            content, {n: fitted_text(inputs, message, content.results[n].text, room) for n in which}
        )
    smaller = Shown.counted(content, count, because("too_large"))
    return smaller if smaller.tokens < whole.tokens else whole


def fitted_text(inputs: PlanInput, message: Message, text: str, room: int) -> str:
    """A result of the message within `room` tokens."""
    thread, count = inputs.thread, inputs.count
    return by_kind(
        text, room, count, sought_by(thread, message), topic_of(thread, message), wording_of(thread, message)
    )


def _rules(inputs: PlanInput, message: Message) -> Rules:
    settings, results = inputs.policy.tool_results, message.content.results
    if not (settings and settings.sets_forms and results):
        return (None,) * len(results)
    calls = calls_answered_by(inputs.thread, message)
    return tuple(settings.forming((call or result).name) for call, result in zip(calls, results, strict=True))


def _shortenable(rules: Rules) -> list[int]:
    return [n for n, rule in enumerate(rules) if rule is None or rule.shorten]


def _with_results(content: Content, texts: Mapping[int, str]) -> Content:
    for n, text in texts.items():
        content = content.edited(SetText(text, n))
    return content


def _arrived(inputs: PlanInput, message: Message, rules: Rules) -> Shown:
    texts = {
        n: text
        for n, (rule, result) in enumerate(zip(rules, message.content.results, strict=True))
        if rule
        and (rule.fields or rule.template)
        and not result.failed
        and (text := applied(rule, result.text)) is not None
    }
    if not texts:
        return Shown.of(message)
    return Shown.counted(_with_results(message.content, texts), inputs.count, because("tool_rule"))


def _stubbed(inputs: PlanInput, message: Message, arrived: Shown, which: list[int]) -> Shown:
    count, best = inputs.count, arrived
    if message.has_media and (content := arrived.content.edited(RemoveMedia())) is not arrived.content:
        best = Shown.counted(content, count, because("old_media"))
    if not which:
        return best
    results, topic = best.content.results, topic_of(inputs.thread, message)
    number = message.position + 1 if inputs.reserved else 0
    stubs = {n: stub(results[n], best.tokens // len(results), count, topic, number) for n in which}
    smaller = Shown.counted(_with_results(best.content, stubs), count, because("old_result"))
    return smaller if smaller.tokens < best.tokens else best
