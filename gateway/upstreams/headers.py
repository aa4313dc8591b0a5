"""Which of a caller's headers go on. Each credential is sent to its own upstream and to no other."""

from collections.abc import Mapping

from gateway.core.credentials import CREDENTIAL_HEADERS
from gateway.core.session_ids import CLIENT_SESSION_HEADERS
from gateway.upstreams.target import Target

HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
    | {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
)
_OURS = HOP_BY_HOP | {"host", "expect", "accept-encoding", "cookie", "origin", "referer", "forwarded", "x-real-ip"}
_OUR_PREFIXES = (
    *("x-context-", "x-forwarded-", "sec-", "x-user-id", "x-agent-id"),
    *("x-openwebui-user-name", "x-openwebui-user-email"),
)
_OF_THE_KEY = frozenset({*CREDENTIAL_HEADERS, "openai-organization", "openai-project"})
# A header that we do not know may be a credential for `upstream`, so another address gets only these.
_HARMLESS = frozenset(
    {"accept", "content-type", "content-encoding", "user-agent", "anthropic-beta", "openai-beta", "traceparent"}
    | {"x-session-id", *CLIENT_SESSION_HEADERS}
)


def headers_for(target: Target, received: Mapping[str, str]) -> dict[str, str]:
    """What to send, given what the caller sent."""
    if target.own_address:
        sent = {name: value for name, value in received.items() if name in _HARMLESS}
    else:
        withheld = _OURS if target.callers_key else _OURS | _OF_THE_KEY
        sent = {n: v for n, v in received.items() if n not in withheld and not n.startswith(_OUR_PREFIXES)}
    # Header bytes arrive read as Latin-1 and leave written as UTF-8.
    sent = {n: v if v.isascii() else v.encode("latin-1").decode(errors="replace") for n, v in sent.items()}
    return sent | ({"authorization": f"Bearer {target.key}"} if target.key else {})
