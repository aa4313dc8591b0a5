"""The gateway's own questions to a chat model, in the form that the model takes and with room for it to think."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from gateway.upstreams.catalogue import listing_for
from gateway.upstreams.paths import ChatPath
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target
from policies.dialects.chat import requests
from policies.text.jsontext import Json, with_fields

_ROOM_TO_THINK = 4000


@dataclass(frozen=True, slots=True)
class OwnChat:
    messages: list[Json]
    reply_tokens: int
    extra: Mapping[str, Any] = field(default_factory=dict)
    spare: int | None = None
    """What the model's window has left beside the messages and the reply, if that is known."""


class OwnChats:
    def __init__(self, upstreams: Upstreams) -> None:
        self._upstreams = upstreams
        self._wants_newer_limit: LRUCache[tuple[str | None, str], bool] = LRUCache(1000)

    async def ask(
        self, target: Target, question: OwnChat, path: ChatPath, headers: Mapping[str, str], timeout: float
    ) -> Any:
        """Raises `CallFailed`. A model that refuses one name for the output limit is asked with the other."""
        model, listing = (target.base_url, target.name), listing_for(target)
        # A model that the table lacks may be one that thinks.
        room = _ROOM_TO_THINK if listing.supports_reasoning or listing.mode is None else 0
        tokens = question.reply_tokens + (room if question.spare is None else min(room, max(question.spare, 0)))

        async def call(newer: bool) -> Any:
            body = requests.with_messages({}, question.messages)
            body = requests.with_options(body, model=target.name, output_limit=tokens, newer=newer)
            return await self._upstreams.call(
                target, path.on(target), with_fields(body, question.extra), headers, timeout
            )

        newer = self._wants_newer_limit.get(model, target.wants_newer_limit)
        try:
            return await call(newer)
        except CallFailed as failure:
            other = requests.OLDER_LIMIT if newer else requests.NEWER_LIMIT
            if failure.status not in (400, 422) or other.encode() not in failure.body:
                raise
        answer = await call(not newer)
        self._wants_newer_limit[model] = not newer
        return answer
