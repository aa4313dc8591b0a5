"""Which API a client has called, and where on an upstream that call goes."""

import re
from functools import lru_cache
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from gateway.upstreams.target import Target
from policies.dialects.base import Action
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT, DIALECTS

_DEPLOYMENT = r"(?<=openai/deployments/)[^/]{1,256}(?=/$)"
_USUAL_PREFIX = r"(?:v1/)*(?:openai/(?:v1/|deployments/[^/]+/)?|anthropic/v1/)?"


class APIPath(Struct, frozen=True):
    dialect: Dialect = CHAT
    endpoint: str = CHAT.requests.PATH
    prefix: str = ""
    """What stood between `/v1/` and the endpoint."""
    query: str = ""

    @classmethod
    def of(cls, dialect: Dialect) -> "APIPath":
        return cls(dialect, dialect.requests.PATH)

    @property
    def action(self) -> Action:
        return self.dialect.requests.ENDPOINTS[self.endpoint]

    @property
    def is_usual(self) -> bool:
        return not self.prefix or bool(re.fullmatch(_USUAL_PREFIX, self.prefix))

    @property
    def deployment(self) -> str:
        """Azure's clients name the model in the path."""
        found = re.search(_DEPLOYMENT, self.prefix) if self.prefix else None
        return found[0] if found and found[0].isprintable() else ""

    def asking_in(self, dialect: Dialect) -> "APIPath":
        """For one of the gateway's own calls."""
        return replace(self, dialect=dialect, endpoint=dialect.requests.PATH)

    def on(self, target: Target) -> str:
        if target.own_address or not (self.prefix or self.query):
            return self.endpoint
        prefix = re.sub(_DEPLOYMENT, lambda _: target.name.replace("/", "-"), self.prefix)
        if str(target.base_url).endswith("/v1"):
            prefix = re.sub("^(?:v1/)+", "", prefix)
        return f"{quote(prefix)}{self.endpoint}{'?' * bool(self.query)}{self.query}"


@lru_cache(maxsize=64)
def managed_path(path: str) -> APIPath | None:
    """`path` is what follows `/v1/`. Other APIs have paths that end in `messages`, and none in `chat/completions`."""
    path = re.sub("/+", "/", path).strip("/")
    for dialect in DIALECTS.values():
        for endpoint in dialect.requests.ENDPOINTS:
            if f"/{path.lower()}".endswith(f"/{endpoint}"):
                found = APIPath(dialect, endpoint, path[: -len(endpoint)])
                return found if dialect is CHAT or found.is_usual else None
    return None
