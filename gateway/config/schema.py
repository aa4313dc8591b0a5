"""What may be written at the top of a config file."""

from pydantic import Field

from gateway.config.providers import Key, Providers
from policies.schema.policy import Policy
from policies.schema.routes import RoutingSettings, Rule
from policies.schema.values import Bytes, Seconds, Settings, Texts


class ServerSettings(Settings):
    host: str = "127.0.0.1"
    """The address to listen on. A change takes a restart."""
    port: int = Field(default=8000, ge=0, le=65535)
    """A change takes a restart."""
    allowed_origins: Texts = ()
    """Web pages that may call the gateway from a browser, such as `https://chat.example.com`."""
    allowed_hosts: Texts = ()
    """`Host` names to accept on loopback, beside localhost: that of a reverse proxy, say."""
    session_headers: Texts = ()
    """Further headers that carry a conversation id. Their clients are taken to resend the whole history."""
    max_body: Bytes = 64 * 2**20
    """The largest request body, apart from `max_images`."""
    max_images: Bytes = Field(default=448 * 2**20, ge=0)
    """What the images in a conversation may add to that. Left out: 448 MB, or nothing if `max_body` is written."""
    upload_timeout: Seconds = 30
    """How long a request's body may stall, or trickle in at under 2 KB a second."""
    max_requests: int = Field(default=10_000, gt=0)
    """The most requests and streams at once, in each worker."""
    max_summaries: int = Field(default=4, gt=0)
    """The most summariser calls at once, in each worker."""
    cache: Bytes = 256 * 2**20
    """Roughly the memory that each worker gives to recent sessions. A change takes a restart."""
    drain: Seconds = 30
    """How long open requests get to finish after SIGTERM."""

    @property
    def largest_conversation(self) -> int:
        written = self.model_fields_set
        return self.max_body + (self.max_images if "max_images" in written or "max_body" not in written else 0)


class CollectionSettings(Settings):
    tenants: Texts | None = None
    """The only tenants that may search it. Left out: all."""


class ConfigFile(Providers):
    store: str | None = Field(default=None, repr=False)
    """`sqlite:///FILE` or `postgresql://…`. Left out: a file in your data folder. A change takes a restart."""
    retention: Seconds | None = None
    """Delete a session when it has been idle this long. Left out: nothing expires."""
    admin_token: Key | None = Field(default=None, min_length=16, repr=False)
    """For the inspector and the admin API. Left out: one is made at first start."""
    server: ServerSettings = Field(default_factory=ServerSettings)
    """Listening, and limits."""
    default_policy: str | None = None
    """For requests that match no route. Left out: `agent` for those that declare tools, and `hybrid` for others."""
    policies: dict[str, Policy] = Field(default_factory=dict)
    """Your policies, beside `full`, `window`, `summary`, `retrieval`, `hybrid` and `agent`."""
    routes: tuple[Rule, ...] = ()
    """In order; the first that matches chooses the policy."""
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    """How sessions move between policies."""
    collections: dict[str, CollectionSettings] = Field(default_factory=dict)
    """Limits on collections of documents."""
