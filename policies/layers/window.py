"""The messages that are sent as messages: those after the cut, and the user message that began the cut turn."""

from bisect import bisect_left
from operator import attrgetter

from msgspec import Struct

from policies.checkpoint import Checkpoint
from policies.layers.tool_results import Shown, shown
from policies.messages import Message
from policies.situation import Situation
from policies.steps import opener


class Window(Struct, frozen=True):
    messages: list[Message]
    changes: dict[int, Shown]
    """By position, the messages that are not sent in the client's own form."""

    def size(self, message: Message) -> int:
        return self.changes.get(message.position, message).tokens

    def place(self, position: int) -> int:
        """How many of the messages are before this position."""
        return bisect_left(self.messages, position, key=attrgetter("position"))

    def tokens(self, end: int | None = None) -> int:
        """Of the messages before position `end`."""
        held = self.messages
        if end is not None:
            held = held[: self.place(end)]
        if self.changes or len(held) < 2:
            return sum(map(self.size, held))
        # Only the first may stand apart from the rest.
        return held[0].tokens + held[1].tokens + held[-1].total - held[1].total

    @property
    def turns(self) -> int:
        return self.messages[-1].turn - max(self.messages[0].turn, 1) + 1 if self.messages else 0


def window_at(situation: Situation, checkpoint: Checkpoint) -> Window:
    thread = situation.thread
    first = opener(thread, checkpoint.cut)
    messages = [*([first] if first else ()), *thread[checkpoint.cut :]]
    changes = {}
    if situation.policy.tool_results and messages and thread[-1].bulky >= messages[0].position:
        for message in messages:
            if (message.is_result or message.has_media) and message.position != thread[-1].asked:
                form = shown(situation, message, message.position < checkpoint.stubbed)
                if form.raw is not message.raw:
                    changes[message.position] = form
    return Window(messages, changes)
