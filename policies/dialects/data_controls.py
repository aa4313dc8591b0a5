"""The fields by which a request says where its conversation may go, and what a provider may do with it."""

from msgspec import Struct

from policies.dialects.dialect import Dialect
from policies.dialects.fields import mapping
from policies.dialects.known import CHAT, MESSAGES
from policies.text.jsontext import Json

_PLACEMENT = ("inference_geo", "provider")
"""Anthropic's region, and OpenRouter's choice of hosts."""
_HANDLING = ("service_tier", "safety_identifier")


class DataControls(Struct, frozen=True):
    dialect: Dialect = CHAT
    """The API that they were written for."""
    placement: Json = {}
    handling: Json = {}

    @classmethod
    def of(cls, dialect: Dialect, body: Json) -> "DataControls":
        placement = {name: body[name] for name in _PLACEMENT if body.get(name)}
        handling = {name: body[name] for name in _HANDLING if body.get(name)}
        # A caller that has its own replies stored has not asked for the gateway's to be.
        return cls(dialect, placement, handling | ({"store": False} if body.get("store") is False else {}))

    @property
    def limits_region(self) -> bool:
        return self.placement.get("inference_geo") not in (None, "global")

    @property
    def limit(self) -> str:
        """The name of a field that rules out some regions or hosts. A mere preference, as for the cheapest, is none."""
        hosts = mapping(self.placement.get("provider"))
        names_hosts = hosts.get("only") or hosts.get("ignore") or hosts.get("allow_fallbacks") is False
        limits_hosts = names_hosts or hosts.get("zdr") or hosts.get("data_collection") == "deny"
        return "inference_geo" if self.limits_region else "provider" if limits_hosts else ""

    def placed(self, body: Json) -> Json:
        """The body with the caller's region and hosts. Other preferences that it has for hosts stay."""
        merged = {
            name: mapping(body.get(name)) | value if isinstance(value, dict) else value
            for name, value in self.placement.items()
        }
        return body | merged

    def handled(self, body: Json, dialect: Dialect) -> Json:
        """The body with the caller's other controls. OpenAI's two APIs share those, and Anthropic's has its own."""
        return body | self.handling if (dialect is MESSAGES) == (self.dialect is MESSAGES) else body
