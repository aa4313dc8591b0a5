"""Which of a caller's headers go on. Each credential is sent to its own upstream and to no other."""

from collections.abc import Mapping

from gateway.core.api_errors import APIError
from gateway.core.credentials import CREDENTIAL_HEADERS
from gateway.core.session_ids import CLIENT_SESSION_HEADERS
from gateway.upstreams.catalogue import provider_of
from gateway.upstreams.logins import CHATGPT_ACCOUNT, CHATGPT_BACKEND, is_chatgpt
from gateway.upstreams.target import Target
from policies.dialects.known import CHAT, MESSAGES

HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
    | {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
)
_OURS = HOP_BY_HOP | {"host", "expect", "accept-encoding", "cookie", "origin", "referer", "forwarded", "x-real-ip"}
_OUR_PREFIXES = (
    *("x-context-", "x-forwarded-", "sec-", "x-user-id", "x-agent-id"),
    *("x-openwebui-user-name", "x-openwebui-user-email"),
)
_OF_THE_KEY = frozenset(
    {*CREDENTIAL_HEADERS, "openai-organization", "openai-project", "anthropic-workspace-id", CHATGPT_ACCOUNT}
)
# A header that we do not know may be a credential for `upstream`, so another address gets only these.
_HARMLESS = frozenset(
    {"accept", "content-type", "content-encoding", "user-agent", "openai-beta", "traceparent"}
    | {"anthropic-version", "anthropic-beta", "originator", "x-app", "x-openai-subagent"}
    | {"x-session-id", "x-openai-internal-codex-responses-lite", *CLIENT_SESSION_HEADERS}
)
_ANTHROPIC_VERSION = "2023-06-01"


def headers_for(target: Target, received: Mapping[str, str], path: str = "") -> dict[str, str]:
    """What to send, given what the caller sent. Raises `APIError` if the key is plainly another provider's."""
    if target.own_address:
        sent = {name: value for name, value in received.items() if name in _HARMLESS or name.startswith("x-codex-")}
    else:
        withheld = _OURS if target.callers_key else _OURS | _OF_THE_KEY
        sent = {n: v for n, v in received.items() if n not in withheld and not n.startswith(_OUR_PREFIXES)}
    # Header bytes arrive read as Latin-1 and leave written as UTF-8.
    sent = {n: v if v.isascii() else v.encode("latin-1").decode(errors="replace") for n, v in sent.items()}
    provider, endpoint = provider_of(target), path.partition("?")[0]
    is_messages = endpoint.endswith((*MESSAGES.requests.ENDPOINTS,)) and not endpoint.startswith("threads/")
    is_anthropics = is_messages or (provider == "anthropic" and not endpoint.endswith(CHAT.requests.PATH))
    if is_messages and provider == "openai" and target.callers_key:
        problem = "The upstream is OpenAI, which has no Messages API, so your key was not sent there"
        raise APIError(404, "no_such_endpoint", f"{problem}. Serve with --upstream https://api.anthropic.com/v1.")
    if provider == "openai" and is_chatgpt(target, received):
        problem = "The upstream is OpenAI's platform, which takes no ChatGPT login, so yours was not sent there"
        raise APIError(400, "wrong_upstream", f"{problem}. Serve with --upstream {CHATGPT_BACKEND}.")
    if is_anthropics:
        sent.setdefault("anthropic-version", _ANTHROPIC_VERSION)
    if not target.key:
        return sent
    # Hosted providers that copy Anthropic's API take the same bearer token as on their other endpoints.
    usual = "x-api-key" if is_anthropics and provider in (None, "anthropic", "azure") else "authorization"
    name = target.settings.key_header or usual
    return sent | {name: f"Bearer {target.key}" if name == "authorization" else target.key}
