"""Where on an upstream a chat goes, given the path under which the client sent it."""

import re
from urllib.parse import quote

from msgspec import Struct

from gateway.upstreams.target import Target
from policies.dialects.chat import requests

_DEPLOYMENT = r"(?<=openai/deployments/)[^/]{1,256}(?=/$)"


class ChatPath(Struct, frozen=True):
    prefix: str = ""
    """What stood between `/v1/` and `chat/completions`."""
    query: str = ""

    @property
    def deployment(self) -> str:
        """Azure's clients name the model in the path."""
        found = re.search(_DEPLOYMENT, self.prefix) if self.prefix else None
        return found[0] if found and found[0].isprintable() else ""

    def on(self, target: Target, endpoint: str = requests.PATH) -> str:
        """`endpoint` is the dialect's own path. The gateway's own calls use chat completions."""
        if target.own_address or not (self.prefix or self.query):
            return endpoint
        prefix = re.sub(_DEPLOYMENT, lambda _: target.name.replace("/", "-"), self.prefix)
        if str(target.base_url).endswith("/v1"):
            prefix = re.sub("^(?:v1/)+", "", prefix)
        return f"{quote(prefix)}{endpoint}{'?' * bool(self.query)}{self.query}"
