"""The gateway's own questions to a chat model, in the form that the model takes and with room for it to think."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from gateway.upstreams.catalogue import listing_for
from gateway.upstreams.paths import ChatPath
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target
from policies.planner.budget import OUTPUT_LIMITS
from policies.planner.envelope import with_fields
from policies.text.jsontext import Json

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
        self._limit_names: LRUCache[tuple[str | None, str], str] = LRUCache(1000)

    async def ask(
        self, target: Target, question: OwnChat, path: ChatPath, headers: Mapping[str, str], timeout: float
    ) -> Any:
        """Raises `CallFailed`. A model that refuses one name for the output limit is asked with the other."""
        model, listing = (target.base_url, target.name), listing_for(target)
        # A model that the table lacks may be one that thinks.
        room = _ROOM_TO_THINK if listing.supports_reasoning or listing.mode is None else 0
        tokens = question.reply_tokens + (room if question.spare is None else min(room, max(question.spare, 0)))

        async def call(name: str) -> Any:
            body = with_fields({"model": target.name, "messages": question.messages, name: tokens}, question.extra)
            return await self._upstreams.call(target, path.on(target), body, headers, timeout)

        name = self._limit_names.get(model, target.output_limit_field)
        try:
            return await call(name)
        except CallFailed as failure:
            other = next(other for other in OUTPUT_LIMITS if other != name)
            if failure.status not in (400, 422) or other.encode() not in failure.body or name in question.extra:
                raise
        answer = await call(other)
        self._limit_names[model] = other
        return answer
