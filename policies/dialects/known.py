"""The dialects that the gateway speaks, by the names under which sessions and snapshots record them."""

from policies.dialects.base import Dialect
from policies.dialects.chat import cache_marks, messages, replies, requests

CHAT = Dialect("chat", messages, requests, replies, cache_marks)
"""The gateway's own model calls use this one, whatever the client speaks."""

DIALECTS = {dialect.name: dialect for dialect in (CHAT,)}
