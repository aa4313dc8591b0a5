"""Under `ctxmode run`, each address that a command would have called has an entrance of its own to the gateway.

The entrance decides where a request goes, so a credential reaches only the provider that it was meant for.
"""

from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.config.providers import Providers
from gateway.core.credentials import credentials_in
from gateway.upstreams.logins import CHATGPT_ACCOUNT, CHATGPT_BACKEND, CLAUDE_LOGIN

Vendor = Literal["openai", "anthropic"]

ADDRESSES: dict[Vendor, str] = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
_HOSTS = {"openai.com": "openai", "anthropic.com": "anthropic", "chatgpt.com": "chatgpt"}


class Entrance(Struct, frozen=True):
    vendor: Vendor
    """Whose API the client calls by default."""
    base_url: str | None = None
    """The address that the client was already set to call instead."""

    def destination(self, headers: Mapping[str, str], providers: Providers) -> str:
        """A config's `upstream` stands in for the vendor, but never gets a login or the other vendor's key."""
        if self.base_url:
            return self.base_url
        if self.vendor == "openai" and CHATGPT_ACCOUNT in headers:
            return CHATGPT_BACKEND
        if any(credential.startswith(CLAUDE_LOGIN) for credential in credentials_in(headers)):
            return ADDRESSES[self.vendor]
        upstream = providers.upstream.base_url
        return upstream if vendor_at(upstream) in (None, self.vendor) else ADDRESSES[self.vendor]


def vendor_at(url: str) -> str | None:
    """Whose own host it is, if one of these."""
    return _HOSTS.get(".".join((urlsplit(url).hostname or "").split(".")[-2:]))
