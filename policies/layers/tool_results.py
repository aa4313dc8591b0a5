"""The `tool_results` layer: the form in which results and media are sent, and the names that outlive their steps.

Calls are never changed. A message's form depends on nothing after it, so the prefix that it is part of stays cached.
"""

from policies.candidates import Block, Candidates, Item, frame_tokens, quote
from policies.dialects.chat import media_of, text_of, tokens_of, with_text, without_media
from policies.layers.adaptation import Shown
from policies.layers.plan_input import PlanInput
from policies.schema.tool_results import ToolRule
from policies.thread.checkpoint import Checkpoint
from policies.thread.messages import Message
from policies.thread.steps import call_for
from policies.tool_results.mentions import has_tool_traffic, ranked, sought_by, topic_of, wording_of
from policies.tool_results.names import pick
from policies.tool_results.rules import applied, rule_for
from policies.tool_results.shorten import by_kind, head_and_tail
from policies.tool_results.stubs import stub

_NAMES_A_LINE = 64


def shown(inputs: PlanInput, message: Message, stubbed: bool) -> Shown:
    """A message under its tool's rule; with `stubbed`, as an old one."""
    if not (message.is_result or (stubbed and message.has_media)):
        return Shown(message.raw, message.tokens)
    rule = _rule(inputs, message)
    arrived = message.derived(("arrived", rule), lambda: _arrived(inputs, message, rule))
    if not stubbed or (rule and not rule.shorten):
        return arrived
    return message.derived(("stubbed", rule), lambda: _stubbed(inputs, message, arrived))


def may_shorten(inputs: PlanInput, message: Message) -> bool:
    rule = _rule(inputs, message)
    return message.is_result and (rule is None or rule.shorten)


def shorten(inputs: PlanInput, message: Message, tokens: int) -> Shown:
    """A newest result within `tokens`, or as small as it can be made."""
    settings, count, thread = inputs.policy.tool_results, inputs.count, inputs.thread
    whole = shown(inputs, message, False) if settings else Shown(message.raw, message.tokens)
    if whole.tokens <= tokens or not may_shorten(inputs, message):
        return whole
    raw = whole.raw
    # A picture is worth keeping only if the text beside it is not crowded out.
    if media_of(raw) and tokens_of(with_text(raw, ""), count) > tokens - min(tokens // 4, count(text_of(raw)[:4000])):
        raw = without_media(raw)
    if raw is whole.raw or tokens_of(raw, count) > tokens:
        text, room = text_of(raw), tokens - tokens_of(with_text(raw, ""), count)
        if settings:
            asked = sought_by(thread, message), topic_of(thread, message), wording_of(thread, message)
            raw = with_text(raw, by_kind(text, room, count, *asked))
        else:
            raw = with_text(raw, head_and_tail(text, room, count))
    size = tokens_of(raw, count)
    return Shown(raw, size, "too large to fit") if size < whole.tokens else whole


def references(inputs: PlanInput, cut: int, room: int) -> tuple[str, ...]:
    """The paths, ids and symbols of the messages before `cut`, the last to go first."""
    thread, count = inputs.thread, inputs.count
    if not has_tool_traffic(thread, cut):
        return ()

    def ruled(message: Message) -> str | None:
        form = shown(inputs, message, False) if _rule(inputs, message) else None
        return text_of(form.raw) if form and form.reason else None

    # Each line costs a break, and its first name may cost more for want of a space before it.
    room -= frame_tokens(Block.REFERENCES, count) + 3 * (1 + room // _NAMES_A_LINE)
    likely, others = ranked(thread, cut, ruled)
    kept = pick(likely, room, count)
    # Every name is paid for on every request, so long shots only top up a short list.
    return (*kept, *pick(others, room // 2 - count(" ".join(kept)), count))


def offer(inputs: PlanInput, checkpoint: Checkpoint) -> Candidates:
    names = checkpoint.references
    if not names:
        return Candidates()

    def make() -> Candidates:
        lines = (" ".join(names[n : n + _NAMES_A_LINE]) for n in range(0, len(names), _NAMES_A_LINE))
        return Candidates([Item(Block.REFERENCES, *quote(line, inputs.count), (n,)) for n, line in enumerate(lines)])

    return inputs.thread[checkpoint.cut - 1].derived(("references", names), make)


def _rule(inputs: PlanInput, message: Message) -> ToolRule | None:
    settings = inputs.policy.tool_results
    if not (settings and settings.tools and message.is_result):
        return None
    call = message.derived("call", lambda: call_for(inputs.thread, message))
    return rule_for(call.name if call else str(message.raw.get("name") or ""), settings.tools)


def _arrived(inputs: PlanInput, message: Message, rule: ToolRule | None) -> Shown:
    text = applied(rule, message.text) if rule and (rule.fields or rule.template) else None
    if text is None or message.raw.get("is_error"):
        return Shown(message.raw, message.tokens)
    raw = with_text(message.raw, text)
    return Shown(raw, tokens_of(raw, inputs.count), "the rule for this tool")


def _stubbed(inputs: PlanInput, message: Message, arrived: Shown) -> Shown:
    count, best = inputs.count, arrived
    if message.has_media and (raw := without_media(arrived.raw)) is not arrived.raw:
        best = Shown(raw, tokens_of(raw, count), "old media")
    if not message.is_result:
        return best
    text, topic = text_of(best.raw), topic_of(inputs.thread, message)
    raw = with_text(best.raw, stub(text, best.tokens, count, topic, failed=bool(message.raw.get("is_error"))))
    size = tokens_of(raw, count)
    # A short result says more than its stub, for about the same price.
    return Shown(raw, size, "an old result") if size + 16 < best.tokens * 0.8 else best
