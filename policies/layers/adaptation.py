"""What one model cannot be sent of a thread, and where it counts differently from the gateway."""

from typing import TYPE_CHECKING

from msgspec import Struct

from policies.dialects.chat import REASONING_FIELDS, media_of, tokens_of, with_text, without_media, without_reasoning
from policies.text.jsontext import Json
from policies.text.tokens import Count, patch_surcharge
from policies.thread.messages import Message

if TYPE_CHECKING:
    from policies.layers.plan_input import PlanInput


class Shown(Struct, frozen=True):
    """The form in which a message is sent."""

    raw: Json
    tokens: int
    reason: str = ""
    """Why it differs from the client's; empty when it does not."""


class Adaptation(Struct, frozen=True):
    media_from: int = 0
    """Images, sounds and files before this position become markers."""
    reasoning_from: int = 0
    """Stored replies before this position are another provider's, so their reasoning is left out."""
    needs_reasoning_key: bool = False
    """The provider refuses a reply that lacks `reasoning_content`, even an empty one."""
    drops_reasoning: bool = False
    """The model's chat template leaves out the reasoning of earlier turns, so that costs nothing."""
    patches: bool = False
    """The model charges for an image by the patch."""

    @property
    def is_needed(self) -> bool:
        return bool(self.media_from or self.reasoning_from or self.drops_reasoning or self.patches)


def adapted(inputs: "PlanInput", message: Message, form: Shown) -> Shown:
    """`form` itself if this model takes and counts it as it is."""
    how, count = inputs.adaptation, inputs.count
    if message.has_media and message.position < how.media_from and isinstance(form.raw.get("content"), list):
        form = _changed(form, without_media(form.raw), "the provider would not take its media", count)
    elif message.has_media and how.patches and media_of(form.raw):
        form = Shown(form.raw, form.tokens + surcharge(message, count), form.reason)
    if message.role != "assistant":
        return form
    if message.position < how.reasoning_from:
        raw = without_reasoning(form.raw) | ({"reasoning_content": ""} if how.needs_reasoning_key else {})
        form = message.derived(
            ("foreign", how.needs_reasoning_key, form.tokens, form.reason),
            lambda: _changed(form, raw, "its reasoning was another provider's", count),
        )
    if how.drops_reasoning and form.raw is message.raw and message.position < inputs.thread[-1].asked:
        return Shown(form.raw, form.tokens - thought(message, count))
    return form


def surcharge(message: Message, count: Count) -> int:
    return message.derived("patches", lambda: sum(patch_surcharge(part, count) for part in media_of(message.raw)))


def thought(message: Message, count: Count) -> int:
    """The tokens of a reply's reasoning, in its fields or in front of its text."""
    if message.said is message.text and message.raw.keys().isdisjoint(REASONING_FIELDS):
        return 0
    return message.derived(
        "thought",
        lambda: max(message.tokens - tokens_of(without_reasoning(with_text(message.raw, message.said)), count), 0),
    )


def _changed(form: Shown, raw: Json, reason: str, count: Count) -> Shown:
    # The media of a long session may have been replaced already, to save memory.
    tokens = tokens_of(raw, count)
    return form if tokens == form.tokens and raw == form.raw else Shown(raw, tokens, form.reason or reason)
