"""The interface of a layer. The built-in layers use nothing that a user's own cannot."""

from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from msgspec import Struct

from policies.candidates import Offer, Section
from policies.knowledge.index import CollectionIndex
from policies.knowledge.search import DocumentSearch
from policies.layers.plan_input import PlanInput
from policies.memory.search import Found
from policies.memory.words import Words
from policies.retrieval.index import Recall
from policies.schema.search import KnowledgeSettings, PastChatsSettings, RetrievalSettings
from policies.schema.values import OwnLayerSettings
from policies.text.blocks import Block, Wording
from policies.text.tokens import Count
from policies.thread.adaptation import Shown
from policies.thread.checkpoint import Entry
from policies.thread.messages import Message, Thread, question

S = TypeVar("S")

LINE_TOKENS, OPENING_TOKENS = 24, 60
"""Two short renderings of a message: a line that tells what it is about, and an opening of a few sentences."""

Lasts = Literal["request", "cut", "turn"]
"""How long a layer's text holds, which decides where it goes.

request  It is offered for every request and goes at the start of the prompt, where it is cached while it is unchanged.
cut      It is offered at a cut, stands in for what has left the window, and is sent unchanged until the next cut.
turn     It is offered for every request and goes beside the newest question, so it may change with each turn.
"""


class Sources(Protocol):
    """What the gateway can look up for a layer's `gather`."""

    tenant: str
    user: str
    """The request's `X-User-Id`. Empty if it has none."""
    session: str
    folder: str
    """The config's folder, to which paths in it are relative."""

    @property
    def headers(self) -> Mapping[str, str]:
        """The request's headers in lower case, without its credentials."""

    async def history(self, settings: RetrievalSettings) -> Recall | None:
        """Searches the messages before the newest turn. None if all of them are sure to be sent."""

    async def collections(self, settings: KnowledgeSettings) -> Mapping[str, CollectionIndex]:
        """Those of the named collections that are loaded and open to the tenant."""

    async def documents(self, settings: KnowledgeSettings, leave_out: Sequence[str]) -> DocumentSearch:
        """Searches the collections for the newest turn."""

    async def words(self, tokens: int, until: float | None = None) -> Words:
        """As many as fit `tokens` of what the user said last in their other chats, up to a time or to this turn."""

    async def other_chats(self, settings: PastChatsSettings) -> Found:
        """Searches the user's other chats for the newest turn."""

    async def profile(self) -> Sequence[Entry]:
        """What the user's sessions have left in the policy's profile, oldest first."""


class Shares(Struct, frozen=True):
    """The tokens from which a layer works out its room."""

    free: int
    """The budget, less what is never cut."""
    assured: int
    """The layer's own share of that, within its cap."""
    unclaimed: int
    """What the window and all the layers leave when each takes what it is assured."""
    unpromised: int
    """What the window and the shares that the policy has written leave."""


class Context(Struct, frozen=True, dict=True):
    """What a layer knows when it makes an offer."""

    request: PlanInput
    wording: Wording
    free: int
    """The budget, less what is never cut."""
    room: int = 0
    """The tokens that the layer may take."""
    gathered: Any = None
    """What its `gather` returned."""
    cut: int = 0
    """Messages before this position have left the window."""
    stubbed: int = 0
    """Tool results and images before this position are stubs."""
    kept: Mapping[int, int | None] = {}
    """The old messages that are still sent as messages, each with the tokens that it is shortened to."""
    sections: Sequence[Section] = ()
    """What this and other layers have in the request so far."""
    previous: "Context | None" = None
    """That of the previous cut, if the layer is to add to what it chose then."""

    @property
    def thread(self) -> Thread:
        return self.request.thread

    @property
    def question(self) -> Message | None:
        """The user message that began the newest turn."""
        return question(self.request.thread)

    @property
    def count(self) -> Count:
        return self.request.count

    @property
    def reach(self) -> int:
        return max(self.cut, self.stubbed)

    @property
    def just_left(self) -> list[Message]:
        """The messages that are no longer sent, and that the layer has not yet had its chance to stand in for."""
        start, stayed = (self.previous.cut, sorted(self.previous.kept)) if self.previous else (0, [])
        thread, kept = self.thread, self.kept
        messages = [*(thread[position] for position in stayed if position < start), *thread[start : self.cut]]
        return [message for message in messages if message.position not in kept] if kept else messages

    @cached_property
    def shown_whole(self) -> set[int]:
        """The positions of the old messages that the model can read in full."""
        kept = {position for position, limit in self.kept.items() if limit is None}
        return kept.union(*(section.quoted_whole for section in self.sections))

    def questions_missing(self, shown: Set[int]) -> int:
        """How many of the user's messages have left the window, and are not at the positions that are `shown`."""
        thread, cut = self.thread, self.cut

        def missing() -> int:
            return thread[cut - 1].turn - sum(thread[position].opens_turn for position in shown if position < cut)

        return thread[0].latest("questions missing", (thread[cut - 1].form, shown), missing) if cut else 0


class Layer(Generic[S]):
    """One source of context. A subclass gives a `block` and an `offer`, and the rest if it needs them."""

    Settings: ClassVar[type[OwnLayerSettings]] = OwnLayerSettings
    """Subclass this to give the layer settings of its own."""
    block: ClassVar[Block] = Block("")
    lasts: ClassVar[Lasts] = "request"
    appends: ClassVar[bool] = False
    """At a cut, what it had stays as it is while the new items fit after it. Otherwise it is chosen anew."""
    is_fixed: ClassVar[bool] = False
    """All that it offers is sent whatever the budget, as the system prompt is."""
    quotes_thread: ClassVar[bool] = False
    """Its text comes from the request's own messages alone, so a preview may show it to the caller."""
    sentences: ClassVar[Mapping[str, str]] = {}
    """The sentences that it writes, by the names under which a policy's `wording` replaces them."""
    recent_steps: int = 0
    """For a layer whose `form` makes stubs: how many of the newest steps stay whole at a cut."""

    def __init__(self, name: str, settings: S) -> None:
        self.name, self.settings = name, settings

    async def gather(self, context: Context, sources: Sources) -> Any:
        """Does the layer's I/O, before planning. What it returns is `context.gathered` in `offer`."""
        return None

    def offer(self, context: Context) -> Offer:
        """It does no I/O, and may be called more than once for a request."""
        return Offer()

    def cap(self, free: int) -> int:
        """The most that it takes, whatever its share."""
        return min(getattr(self.settings, "max_tokens", None) or free, free)

    def room(self, request: PlanInput, shares: Shares) -> int:
        """The tokens that it is given. A layer that lasts for a turn may also borrow, up to its `cap`."""
        return shares.assured

    def footer(self, context: Context) -> str:
        """A line after all that lasts for a cut. It is written for each request, so it may hold today's date."""
        return ""

    def progress(self, request: PlanInput, cut: int) -> int:
        """How far its background work has come. When this rises, the layer is asked again without a cut."""
        return 0

    def form(self, context: Context, message: Message, form: Shown, limit: int | None) -> Shown:
        """How a tool result or a message with media is sent. `limit` is as in `Step`."""
        return form
