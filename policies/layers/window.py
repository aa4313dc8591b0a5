"""The messages that are sent as messages: those after the cut, and the user message that began the cut turn."""

from dataclasses import dataclass

from policies.checkpoint import Checkpoint
from policies.layers.tool_results import Shown, shown
from policies.messages import Message
from policies.situation import Situation
from policies.steps import opener


@dataclass(frozen=True, slots=True)
class Window:
    messages: list[Message]
    changes: dict[int, Shown]
    """By position, the messages that are not sent in the client's own form."""

    def size(self, message: Message) -> int:
        return self.changes.get(message.position, message).tokens

    def tokens(self, start: int = 0, end: int | None = None) -> int:
        """Of the messages at these positions."""
        return sum(self.size(m) for m in self.messages if start <= m.position and (end is None or m.position < end))

    @property
    def turns(self) -> int:
        return self.messages[-1].turn - max(self.messages[0].turn, 1) + 1 if self.messages else 0


def window_at(situation: Situation, checkpoint: Checkpoint) -> Window:
    thread = situation.thread
    first = opener(thread, checkpoint.cut)
    messages = [*([first] if first else ()), *thread[checkpoint.cut :]]
    changes = {}
    if situation.policy.tool_results:
        for message in messages:
            if (message.is_result or message.has_media) and message.position != thread[-1].asked:
                form = shown(situation, message, message.position < checkpoint.stubbed)
                if form.raw is not message.raw:
                    changes[message.position] = form
    return Window(messages, changes)
