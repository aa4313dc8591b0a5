"""Recognises the login of a Claude or ChatGPT subscription, which may be used only for its client's own requests."""

from collections.abc import Mapping

from gateway.core.credentials import credentials_in
from gateway.upstreams.target import Target

CHATGPT_ACCOUNT = "chatgpt-account-id"
CHATGPT_BACKEND = "https://chatgpt.com/backend-api/codex"
CLAUDE_LOGIN = "sk-ant-oat"


def uses_login(target: Target, headers: Mapping[str, str]) -> bool:
    """Whether a login would be sent to this target, given the caller's headers."""
    keys = credentials_in(headers) if target.callers_key else [target.key or ""]
    return is_chatgpt(target, headers) or any(key.startswith(CLAUDE_LOGIN) for key in keys)


def is_chatgpt(target: Target, headers: Mapping[str, str]) -> bool:
    """ChatGPT's backend takes only streams, and refuses cache breakpoints and an output limit."""
    return target.host == "chatgpt.com" or (target.callers_key and CHATGPT_ACCOUNT in headers)
