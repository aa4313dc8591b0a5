"""What the last request showed to a model that binds its thinking to all that came before it."""

from collections.abc import Container

from msgspec import Struct
from msgspec.structs import replace

from policies.thread.messages import Thread


class SentBlock(Struct, frozen=True, array_like=True):
    """A block that was meant for one turn, and that stays until the next cut so that the prefix does not change."""

    tag: str
    position: int
    anchor: str
    """The id of the message that it is in front of."""
    text_id: str
    tokens: int


class Binding(Struct, frozen=True, omit_defaults=True):
    length: int = 0
    """Of the thread that was sent."""
    changes: str = ""
    """A hash of all that the gateway changed in it. Empty if it changed nothing."""
    stale: int = 0
    """The thinking before this position is bound to a prefix that is no longer sent."""
    blocks: tuple[SentBlock, ...] = ()
    shape: str = ""
    """Of the settings under which the blocks were chosen."""

    def within(self, thread: Thread, shape: str, known: Container[str]) -> "Binding":
        """With only the blocks of this thread's earlier turns. `known` has the ids of the texts that are at hand."""
        asked = thread[-1].turn_start if thread and shape == self.shape else 0
        blocks = tuple(
            block
            for block in self.blocks
            if block.position < asked and thread[block.position].id == block.anchor and block.text_id in known
        )
        return replace(self, blocks=blocks, shape=shape, stale=min(self.stale, len(thread)))
