"""Decides what one provider is not sent: others' reasoning, and the media, reasoning and additions it has refused."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache

from msgspec.structs import replace

from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.store.state import Tip, Withheld
from gateway.upstreams.catalogue import provider_of
from gateway.upstreams.target import Target
from policies.dialects.anthropic import thinking
from policies.dialects.base import RequestOptions
from policies.dialects.content import Media
from policies.dialects.dialect import Content
from policies.dialects.media import MARKS, is_image, is_link, size
from policies.layers.recall_tool import NAME
from policies.planner.budget import ModelLimit
from policies.planner.plan import Plan
from policies.text.jsontext import digest
from policies.thread.adaptation import Adaptation
from policies.thread.messages import Thread
from policies.thread.steps import newest_step

ADDITIONS = {"cache_marks": MARKS, "drop_block": (thinking.FIELD, thinking.BETA), "recall_tool": (NAME,)}
"""What the gateway may add to a request and can do without, each with the names that it has on the wire."""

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
        return Withheld(provider, reasoning=stored, additions=last.additions)
    refused = _on_branch(last.refused_reasoning, thread)
    if refused.length and (finished := min(stored, thread[-1].turn_start)) > refused.length:
        # A provider may need the reasoning of the turn in progress. That of finished turns is not risked again.
        refused = Tip.of(thread[:finished])
    media = _on_branch(last.media, thread)
    return Withheld(provider, media, min(last.reasoning, stored), refused, additions=last.additions)


def left_out(withheld: Withheld) -> Collection[str]:
    """The additions that the request goes without."""
    return ADDITIONS if withheld.is_plain else withheld.additions.get(withheld.provider, ())


def adaptation_for(
    target: Target, withheld: Withheld, limit: ModelLimit, options: RequestOptions, lightened: int
) -> Adaptation:
    """`lightened`: the worker no longer holds the media of this many messages."""
    name, kept = target.name.lower(), options.keeps_reasoning
    drops = target.settings.drops_reasoning
    loses_reasoning = withheld.reasoning or withheld.refused_reasoning.length
    return Adaptation(
        max(withheld.media.length, lightened),
        withheld.reasoning,
        bool(loses_reasoning and (provider_of(target) == "deepseek" or re.match(_DEEPSEEK, name))),
        (limit.drops_reasoning or "qwen" in name or "qwq" in name) and not kept if drops is None else drops,
        "claude" in name,
        refused_before=withheld.refused_reasoning.length,
    )


def within_bytes(withheld: Withheld, plan: Plan, room: int, end: int | None = None) -> Withheld:
    """Withholds the oldest media until the rest takes at most `room` bytes. That from position `end` on stays."""
    return _within(withheld, plan, room, end, size)


def within_images(withheld: Withheld, plan: Plan, room: int) -> Withheld:
    """Withholds the oldest media until at most `room` images are left beside those of the newest step."""
    return _within(withheld, plan, room, None, is_image)


def images_sent(plan: Plan) -> int:
    window = plan.window
    return sum(is_image(part) for m in window.messages if m.has_media for part in window.content(m).media)


def without_links(withheld: Withheld, plan: Plan, end: int) -> Withheld:
    """Withholds media up to the last that is given by a link or a file's id, which may have expired."""
    links = [at for at, sent in _old_media(plan, end) if any(map(is_link, sent.media))]
    return _through(withheld, plan, links[-1]) if links else withheld


def first_media_sent(plan: Plan) -> int:
    """The position before which the plan sends no media."""
    return next((position for position, _ in _old_media(plan, None)), newest_step(plan.inputs.thread))


def _on_branch(tip: Tip, thread: Thread) -> Tip:
    return tip if 0 < tip.length <= len(thread) and thread[tip.length - 1].id == tip.id else Tip()


def _within(withheld: Withheld, plan: Plan, room: int, end: int | None, measure: Callable[[Media], int]) -> Withheld:
    for position, content in reversed(_old_media(plan, end)):
        if (room := room - sum(map(measure, content.media))) < 0:
            return _through(withheld, plan, position)
    return withheld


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
