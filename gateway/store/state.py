"""The one mutable record of a session."""

from msgspec import Struct

from policies.cost import PromptCache
from policies.routing.mode import Mode
from policies.thread.binding import Binding
from policies.thread.clients import Client
from policies.thread.messages import Thread


class Tip(Struct, frozen=True):
    """The last message of a thread. The default is the empty thread."""

    form: str = ""
    id: str = ""
    length: int = 0

    @classmethod
    def of(cls, thread: Thread) -> "Tip":
        return cls(thread[-1].form, thread[-1].id, thread[-1].position + 1) if thread else cls()


class Job(Struct, frozen=True):
    """Where the background summary of one shape stands."""

    not_before: float = 0
    """Until then a replica is at work on it, or it is backing off."""
    failures: int = 0
    error: str = ""


class Aside(Struct, frozen=True):
    """The first messages of an earlier thread, which the client has left out or changed once."""

    tip: Tip = Tip()
    before: int = 0
    """How many they are."""


class Withheld(Struct, frozen=True):
    """What of the thread the provider that wrote its last reply is not sent."""

    provider: str = ""
    media: Tip = Tip()
    """The last message whose media it would not take."""
    reasoning: int = 0
    """The replies before this position are another provider's."""
    refused_reasoning: Tip = Tip()
    """The last message whose reasoning it would not take."""
    is_plain: bool = False
    """This one request goes without any of the gateway's optional additions."""
    additions: dict[str, tuple[str, ...]] = {}
    """By provider, the additions that it has refused."""


class LastPrompt(Struct, frozen=True):
    """What decides whether the provider's cache still holds the session's last request."""

    model: str = ""
    at: float = 0
    lifetime: str = ""
    """The one that its marks asked for, such as `1h`."""
    since: float = 0
    """When the first request came of those that the cache has served without a break."""
    sent: PromptCache = PromptCache()
    history: PromptCache | None = None
    """What the cache would hold without the gateway. None while the gateway has changed no request."""


class SessionState(Struct, frozen=True):
    epoch: str = ""
    """New each time the session is created, so that nothing cached outlives a deletion. Empty: not stored."""
    dialect: str = "chat"
    """The wire format of its messages."""
    head: Tip = Tip()
    head_at: float = 0
    afresh_at: float = 0
    """When the thread last lost its start, to an idle pause or to the client's own trimming."""
    answered: str = ""
    """The id of the message that the head replies to."""
    reply_length: int = 1
    """How many messages that reply has."""
    system: str | None = None
    """The id of the last system prompt."""
    client: Client = "sends_new"
    aside: Aside = Aside()
    withheld: Withheld = Withheld()
    binding: Binding = Binding()
    last_prompt: LastPrompt = LastPrompt()
    title: str = ""
    """For a chat without an id, its first words."""
    last_request: str = ""
    """A hash of the body whose turn is the head, and the head before it: what a retry needs to replace that turn."""
    before_head: Tip = Tip()
    keyed: dict[str, Tip] = {}
    """The same for the latest requests that had an `Idempotency-Key`."""
    mode: Mode | None = None
    revision: int = 0
    """Goes up when a checkpoint or summary is written or removed."""
    struck: tuple[str, ...] = ()
    jobs: dict[str, Job] = {}
    read_again: int = 0
    """The tokens that the summariser has read, less an allowance for each new turn."""
    last_snapshot: str = ""
    """While the store has this snapshot, it has all that was written before. A restore or a failover may lose it."""
