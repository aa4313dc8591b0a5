"""Everything that a plan depends on, gathered beforehand so that planning needs no I/O."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from policies.candidates import Pin
from policies.cost import CacheState
from policies.schema.policy import Policy
from policies.text.reasons import Explanation
from policies.text.tokens import Count
from policies.thread.adaptation import Adaptation, Shown
from policies.thread.binding import Binding
from policies.thread.checkpoint import Checkpoint, Summary
from policies.thread.messages import Message, Thread


class OwnTool(Struct, frozen=True):
    """A tool that the gateway adds once something has been cut, and whose calls it answers itself."""

    name: str
    tokens: int
    """Those of its definition."""
    share: float
    max_tokens: int
    """These two limit the room that is kept free for its calls and their answers."""
    min_tokens: int
    """With less room than this, it is not offered."""


class PlanInput(Struct, frozen=True):
    policy: Policy
    budget: int
    """For the whole payload, in tokens as `count` gives them."""
    count: Count
    thread: Thread
    system: Thread = ()
    tools: int = 0
    """Tokens of the tool list and the response format."""
    checkpoint: Checkpoint | None = None
    """The furthest stored cut of this thread under these settings."""
    summary: Summary = Summary()
    """The furthest summary of this thread that a model has finished. It may reach past the cut."""
    struck: frozenset[str] = frozenset()
    """Keys of entries that an operator has struck."""
    dates: Mapping[str, float] = {}
    """When the gateway saw a message said, by its id."""
    pins: Sequence[Pin] = ()
    gathered: Mapping[str, Any] = {}
    """What each layer's `gather` returned."""
    failed: Mapping[str, Explanation] = {}
    """The layers whose `gather` raised or was late, and why."""
    repeated: bool = False
    """The user is asking an earlier question again."""
    user_documents: frozenset[int] = frozenset()
    """The positions of the user's documents, and their replies, that the budget has stretched to keep."""
    now: float | None = None
    cache: CacheState = CacheState()
    cached_since: float = 0
    """When the provider's cache of this session began. A prefix that shows things as they were then stays cached."""
    adaptation: Adaptation = Adaptation()
    binding: Binding | None = None
    """None unless the model binds its thinking to the prefix."""
    block_texts: Mapping[str, str] = {}
    """Those of the binding's blocks, by their ids."""
    quoted: Thread = ()
    """The conversation that the request quotes, if it is a client's request to have that summarised."""
    own_tool: OwnTool | None = None
    """The gateway's tool, if this request may be given it."""
    reserved: int = 0
    """Tokens that the plan must leave free for that tool. Above 0, the model can ask for what was cut."""

    @property
    def start(self) -> int:
        """The client has dropped the messages before this position, so they are blank."""
        return self.thread[-1].start if self.thread else 0

    def adapted(self, message: Message, form: Shown) -> Shown:
        return self.adaptation.adapted(message, form, self.thread[-1].turn_start, self.count)
