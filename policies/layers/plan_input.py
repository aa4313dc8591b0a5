"""Everything that a plan depends on, gathered beforehand so that planning needs no I/O."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from policies.candidates import Item, Pin
from policies.knowledge.search import DocumentSearch
from policies.layers.adaptation import Adaptation, Shown
from policies.retrieval.index import Recall
from policies.schema.policy import Policy
from policies.text.tokens import Count
from policies.thread.binding import Binding
from policies.thread.checkpoint import Checkpoint, Entry, Summary
from policies.thread.messages import Message, Thread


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
    profile: Sequence[Entry] = ()
    """What this user's, or project's, conversations have left in the profile, oldest first."""
    recall: Recall | None = None
    """The search of the messages before the newest turn."""
    documents: DocumentSearch = DocumentSearch()
    """The search of the policy's collections."""
    collections: Mapping[str, Sequence[Item]] = {}
    """Those that are small enough to be sent whole. They are not searched."""
    repeated: bool = False
    """The user is asking an earlier question again."""
    brought: frozenset[int] = frozenset()
    """The positions of the user's documents, and their replies, that the budget has stretched to keep."""
    now: float | None = None
    adaptation: Adaptation = Adaptation()
    binding: Binding | None = None
    """None unless the model binds its thinking to the prefix."""
    block_texts: Mapping[str, str] = {}
    """Those of the binding's blocks, by their ids."""
    quoted: Thread = ()
    """The conversation that the request quotes, if it is a client's request to have that summarised."""
    recall_tool: int = 0
    """The tokens of that tool's definition, if this request may be given it."""
    reserved: int = 0
    """Tokens that the plan must leave free."""

    @property
    def start(self) -> int:
        """The client has dropped the messages before this position, so they are blank."""
        return self.thread[-1].start if self.thread else 0

    def adapted(self, message: Message, form: Shown) -> Shown:
        return self.adaptation.adapted(message, form, self.thread[-1].asked, self.count)
