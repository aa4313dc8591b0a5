"""Decides what of a stored thread one provider is not sent: media that it will not take, and others' reasoning."""

import re
from functools import lru_cache

from msgspec.structs import replace

from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.store.state import Tip, Withheld
from gateway.upstreams.catalogue import provider_of
from gateway.upstreams.target import Target
from policies.dialects.base import RequestOptions
from policies.dialects.dialect import Content
from policies.dialects.media import is_link, size
from policies.layers.adaptation import Adaptation
from policies.planner.budget import ModelLimit
from policies.planner.plan import Plan
from policies.text.jsontext import digest
from policies.thread.steps import newest_step

_DEEPSEEK = r"(?:deepseek/)?deepseek-(?:chat|reasoner|v\d)"


def withheld_from(target: Target, request: ClientRequest, conversation: Conversation) -> Withheld:
    """As the session's last turn left it, if that went to the same provider."""
    thread, last, provider = (
        conversation.thread,
        conversation.session.state.withheld,
        _provider(target.base_url, target.name),
    )
    stored = conversation.added_to(request.messages)
    if last.provider not in ("", provider):
        return Withheld(provider, reasoning=stored)
    on_this_branch = 0 < last.media.length <= len(thread) and thread[last.media.length - 1].id == last.media.id
    return Withheld(provider, last.media if on_this_branch else Tip(), min(last.reasoning, stored))


def adaptation_for(
    target: Target, withheld: Withheld, limit: ModelLimit, options: RequestOptions, lightened: int
) -> Adaptation:
    """`lightened`: the worker no longer holds the media of this many messages."""
    name, kept = target.name.lower(), options.keeps_reasoning
    drops = target.settings.drops_reasoning
    return Adaptation(
        max(withheld.media.length, lightened),
        withheld.reasoning,
        bool(withheld.reasoning and (provider_of(target) == "deepseek" or re.match(_DEEPSEEK, name))),
        (limit.drops_reasoning or "qwen" in name or "qwq" in name) and not kept if drops is None else drops,
        "claude" in name,
    )


def within_bytes(withheld: Withheld, plan: Plan, room: int, end: int | None = None) -> Withheld:
    """Withholds the oldest media until the rest takes at most `room` bytes. That from position `end` on stays."""
    for position, content in reversed(_old_media(plan, end)):
        if (room := room - sum(map(size, content.media))) < 0:
            return _through(withheld, plan, position)
    return withheld


def without_links(withheld: Withheld, plan: Plan, end: int) -> Withheld:
    """Withholds media up to the last that is given by a link or a file's id, which may have expired."""
    links = [at for at, sent in _old_media(plan, end) if any(map(is_link, sent.media))]
    return _through(withheld, plan, links[-1]) if links else withheld


def first_media_sent(plan: Plan) -> int:
    """The position before which the plan sends no media."""
    return next((position for position, _ in _old_media(plan, None)), newest_step(plan.inputs.thread))


def _old_media(plan: Plan, end: int | None) -> list[tuple[int, Content]]:
    """That of the newest step is what the request is about."""
    window, newest = plan.window, newest_step(plan.inputs.thread)
    old = (m for m in window.messages if m.has_media and m.position < (newest if end is None else min(end, newest)))
    return [(m.position, content) for m in old if (content := window.content(m)).media]


def _through(withheld: Withheld, plan: Plan, position: int) -> Withheld:
    return replace(withheld, media=Tip.of(plan.inputs.thread[: position + 1]))


@lru_cache(maxsize=1024)
def _provider(address: str | None, model: str) -> str:
    """Models of one family, at one address, take each other's reasoning."""
    return digest(address or "", re.split("[^a-z]", model.lower().rpartition("/")[2])[0])[:8]
