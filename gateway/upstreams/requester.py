"""On whose behalf the gateway makes a call of its own. Such a call goes nowhere that the caller's own would not."""

from collections.abc import Mapping

from msgspec import Struct

from gateway.config.live import is_loopback
from gateway.upstreams.logins import uses_login
from gateway.upstreams.paths import APIPath
from gateway.upstreams.target import Target
from policies.dialects.data_controls import DataControls
from policies.dialects.dialect import Dialect
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because


class Requester(Struct, frozen=True):
    """The default is the operator, who has no request and no caller's credential."""

    tenant: str = ""
    headers: Mapping[str, str] = {}
    target: Target | None = None
    """Where the caller's own request goes."""
    path: APIPath = APIPath()
    controls: DataControls = DataControls()

    __repr__ = object.__repr__  # It holds a key.

    def shares_upstream(self, target: Target) -> bool:
        return self.target is not None and upstream_of(self.target) == upstream_of(target)

    def obstacle(self, target: Target) -> Explanation:
        """Why the gateway may not call this model on its own. Empty if it may."""
        if uses_login(target, self.headers):
            return because("own_call.login")
        if self.controls.limit and not (self.shares_upstream(target) or is_loopback(target.host)):
            return because("own_call.elsewhere", self.controls.limit, target.model)
        return ""

    def with_controls(self, body: Json, target: Target, dialect: Dialect | None) -> Json:
        """`dialect` is None for embeddings and reranking, which take only the fields that say where they may run."""
        if not self.shares_upstream(target):
            # A server on this machine may be a proxy, so it is told of a limit too.
            return self.controls.placed(body) if self.controls.limit else body
        body = self.controls.placed(body)
        return self.controls.handled(body, dialect) if dialect else body


def upstream_of(target: Target) -> str:
    """Its address, or the provider whose address LiteLLM knows."""
    return target.base_url or target.name.partition("/")[0]
