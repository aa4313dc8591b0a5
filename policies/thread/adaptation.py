"""What one model cannot be sent of a thread, and where it counts differently from the gateway."""

from msgspec import Struct

from policies.dialects.content import Edit, RemoveMedia, RemoveReasoning, SetText
from policies.dialects.dialect import Content
from policies.dialects.media import patch_surcharge
from policies.text.reasons import Explanation, because
from policies.text.tokens import Count
from policies.thread.messages import Message


class Shown(Struct, frozen=True):
    """A message as it is sent. Its content says by which edits it differs from the client's."""

    content: Content
    tokens: int
    reason: Explanation = ""
    """Why it differs; empty when it does not."""

    @classmethod
    def of(cls, message: Message) -> "Shown":
        return cls(message.content, message.tokens)

    @classmethod
    def counted(cls, content: Content, count: Count, reason: Explanation) -> "Shown":
        return cls(content, content.tokens(count), reason)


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
    strips_stale: bool = False
    """The model binds its thinking to the prefix, and cannot be asked to drop what is stale."""
    stale_before: int = 0
    """The thinking before this position is taken out for that reason."""
    refused_before: int = 0
    """The provider has refused the reasoning before this position."""

    @property
    def is_needed(self) -> bool:
        takes_out = self.media_from or self.reasoning_from or self.stale_before or self.refused_before
        return bool(takes_out or self.drops_reasoning or self.patches)

    def adapted(self, message: Message, form: Shown, asked: int, count: Count) -> Shown:
        """`form` itself if this model takes and counts it as it is. The newest turn begins at position `asked`."""
        if message.has_media and message.position < self.media_from:
            form = _changed(form, RemoveMedia(), because("media_refused"), count)
        elif self.patches and form.content.media:
            form = Shown(form.content, form.tokens + surcharge(message, count), form.reason)
        if message.role != "assistant":
            return form
        if message.position < max(self.reasoning_from, self.refused_before):
            is_foreign = message.position < self.reasoning_from
            edit = RemoveReasoning(self.needs_reasoning_key, leave_placeholder=not is_foreign)
            reason = because("foreign_reasoning" if is_foreign else "refused_reasoning")
            form = message.derived((edit, form.content.edits), lambda: _changed(form, edit, reason, count))
        form = self.without_stale(message, form, count)
        if self.drops_reasoning and not form.content.edits and message.position < asked:
            return Shown(form.content, form.tokens - thought(message, count))
        return form

    def without_stale(self, message: Message, form: Shown, count: Count) -> Shown:
        if message.position >= self.stale_before or not form.content.has_reasoning:
            return form
        return message.derived(
            ("stale", form.content.edits), lambda: _changed(form, RemoveReasoning(), because("stale_thinking"), count)
        )


def surcharge(message: Message, count: Count) -> int:
    return message.derived("patches", lambda: sum(patch_surcharge(m.wire, count) for m in message.content.media))


def thought(message: Message, count: Count) -> int:
    """The tokens of a reply's reasoning, in its own parts or in front of its text."""
    if message.said is message.text and not message.content.has_reasoning:
        return 0

    def measure() -> int:
        bare = message.content.edited(SetText(message.said)).edited(RemoveReasoning())
        return max(message.tokens - bare.tokens(count), 0)

    return message.derived("thought", measure)


def _changed(form: Shown, edit: Edit, reason: Explanation, count: Count) -> Shown:
    # The media of a long session may have been replaced already, to save memory. Then only the count changes.
    changed = Shown.counted(form.content.edited(edit), count, form.reason or reason)
    return form if changed.content is form.content and changed.tokens == form.tokens else changed
