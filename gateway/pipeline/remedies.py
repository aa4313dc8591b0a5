"""What to leave out of a refused request, the likeliest cause first. No provider's wording is relied on.

A remedy is remembered only if the request then succeeds, so an error with another cause costs the session nothing.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.pipeline.attempt import Attempt, Remedy
from gateway.pipeline.withheld import ADDITIONS, images_sent, within_bytes, within_images, without_links
from gateway.store.state import Tip, Withheld


def remedies_for(attempt: Attempt, status: int, error: bytes) -> Iterator[Remedy]:
    """Some may change nothing in this request. The caller passes over those."""
    withheld, plan = attempt.withheld, attempt.plan
    if status == 413:
        for room in (len(attempt.sent.data) // 3, 0) if attempt.policy.window else ():
            yield Remedy("media_refused", within_bytes(withheld, plan, room))
        return
    if named := [name for name, fields in ADDITIONS.items() if any(field.encode() in error for field in fields)]:
        yield Remedy("plain", _without(withheld, named))
    if may_refuse_tools(attempt, error):
        yield Remedy("plain", _without(withheld, ["recall_tool"]))
    less_media = [] if status == 404 else list(_less_media(attempt))
    yield from (Remedy("media_refused", less) for less in less_media)
    # The last resort, and then both together, for a request that has two faults.
    yield from (Remedy("plain", _plain(attempt, less)) for less in (withheld, *less_media[-1:]))


def may_refuse_tools(attempt: Attempt, error: bytes) -> bool:
    """Whether the request's only tool is the gateway's, and the error speaks of tools."""
    is_ours = attempt.plan.offers_recall and not attempt.options.declares_tools
    return is_ours and any(word in error.lower() for word in (b"tool", b"function"))


def _less_media(attempt: Attempt) -> Iterator[Withheld]:
    """A client can mend a link that it sends, so its own media go only if there may be too many images."""
    withheld, plan, stored = attempt.withheld, attempt.plan, attempt.messages_added
    images = images_sent(plan) if attempt.policy.window else 0
    yield without_links(withheld, plan, stored)
    if images > 1:
        yield within_images(withheld, plan, images // 3)
    yield within_bytes(withheld, plan, 0, None if images > 1 else stored)


def _plain(attempt: Attempt, withheld: Withheld) -> Withheld:
    """Without the gateway's additions, and without the reasoning that it supplied or may have made invalid.

    If there was such reasoning, that is the likelier cause, so the next turn gets the additions again. They save too
    much to be given up on a guess. If that turn is refused as well, they stay out.
    """
    plan, last = attempt.plan, attempt.conversation.session.state.withheld
    end = len(plan.inputs.thread) if plan.is_cut or plan.edits else attempt.messages_added
    sent = (plan.window.content(message) for message in plan.window.messages[: plan.window.place(end)])
    if not any(content.has_reasoning for content in sent):
        return _without(withheld, list(ADDITIONS))
    withheld = replace(withheld, refused_reasoning=Tip.of(plan.inputs.thread[:end]), is_plain=True)
    was_plain = last.is_plain and last.provider == withheld.provider
    return _without(withheld, list(ADDITIONS)) if was_plain else withheld


def _without(withheld: Withheld, additions: list[str]) -> Withheld:
    refused = tuple(sorted({*withheld.additions.get(withheld.provider, ()), *additions}))
    return replace(withheld, additions=withheld.additions | {withheld.provider: refused})
