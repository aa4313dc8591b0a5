"""Works out which thinking a plan makes stale, for a model that binds its thinking to all that came before it."""

from msgspec.structs import replace

from policies.layers.plan_input import PlanInput
from policies.planner.render import RenderedBlock
from policies.planner.window import Window
from policies.text.jsontext import digest
from policies.text.reasons import involves
from policies.thread.adaptation import Shown
from policies.thread.binding import Binding, SentBlock


def binding_after(inputs: PlanInput, before: Binding, window: Window, blocks: list[RenderedBlock]) -> Binding:
    """If the gateway has changed anything that the last request held, all thinking so far is stale."""
    thread = inputs.thread
    holds = _changes(inputs, window, blocks, before.length or len(thread)) == before.changes
    new = (
        SentBlock(b.tag, b.position, thread[b.position].id, b.text_id, inputs.count(b.text))
        for b in blocks
        if b.is_fresh and b.position == thread[-1].turn_start
    )
    return replace(
        before,
        length=len(thread),
        changes=_changes(inputs, window, blocks, len(thread)),
        stale=before.stale if holds else len(thread),
        blocks=(*window.lasting, *new),
    )


def without_stale_thinking(inputs: PlanInput, window: Window, stale: int) -> Window:
    adaptation, changes = replace(inputs.adaptation, stale_before=stale), dict(window.changes)
    for message in window.messages[: window.place(stale)]:
        if message.content.has_reasoning:
            form = changes.get(message.position) or Shown.of(message)
            changes[message.position] = adaptation.without_stale(message, form, inputs.count)
    return replace(window, changes=changes)


def _changes(inputs: PlanInput, window: Window, blocks: list[RenderedBlock], end: int) -> str:
    """Names what was done to the thread's first `end` messages. Taking out thinking does not count."""
    kept = [message.position for message in window.messages[: window.place(window.cut)]]
    found = [
        *(["own tool"] if inputs.reserved else ()),
        *([f"{window.cut} {kept}"] if window.cut else ()),
        *(
            f"{position} {form.content.text}"
            for position, form in sorted(window.shortened.items())
            if position < end and not involves(form.reason, "stale_thinking")
        ),
        *(f"{block.position} {block.text_id}" for block in blocks if block.position < end),
    ]
    return digest(*found) if found else ""
