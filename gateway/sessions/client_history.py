"""The thread of a client that keeps a history. It is believed, unless it has been seen to keep only the end of it."""

from contextlib import suppress

from msgspec import Struct

from gateway.sessions.conversation import Conversation, Session
from gateway.sessions.request import ClientRequest
from gateway.sessions.threads import Threads
from gateway.store.database import StoreError
from gateway.store.state import Aside
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, because
from policies.thread.history import (
    is_side_request,
    is_trimmed,
    moved_to,
    opens_with,
    quotes,
    through_last_reply,
)
from policies.thread.messages import Thread


class _Comparison(Struct, frozen=True):
    """What setting a resent history beside the stored thread has shown."""

    raws: list[Json]
    side_request: bool = False
    trimmed: bool = False
    sliding: bool = False
    aside: Aside = Aside()
    moved: Thread = ()
    """The stored thread, if its last messages now have other positions."""
    quoted: Thread = ()


async def from_client(
    threads: Threads,
    request: ClientRequest,
    session: Session,
    rule: Explanation,
    *,
    shown: bool,
    may_add: bool,
    writable: bool,
) -> Conversation:
    """Stored messages are added only with `may_add`, and only while the store is `writable`."""
    cached, state, messages = session.cached, session.state, request.messages
    closest = cached.closest(messages.raws)
    messages.check(len(closest[1]))
    found = _Comparison(messages.raws, aside=state.aside if state.aside.before else Aside())
    readable = bool(state.epoch) and not session.store_down
    stands_aside = bool(request.unmanaged) or request.path.action == "compact"
    if readable and request.identity.session and not stands_aside:
        with suppress(StoreError):
            found = await _compare(
                threads, request, session, len(closest[1]), found.aside, may_add=may_add, writable=writable
            )
    if added := len(found.raws) - len(messages):
        closest = cached.closest(found.raws)
        rule = because("keeps_last_messages", added)
    branch, thread = await threads.followed(cached, request.dialect, found.raws, closest)
    if readable and len(new := thread[len(closest[1]) :]) > 2:
        with suppress(StoreError):
            await threads.catch_up(request.identity.key, cached, new)
    if found.moved:
        cached.carry_dates(found.moved, thread[: added + len(through_last_reply(messages))])
    return Conversation(
        session=session,
        branch=branch,
        system=await threads.system(cached, request.dialect, request.system),
        thread=thread,
        history="gateway" if added else "client",
        rule=rule,
        shows_history=shown,
        side_request=found.side_request or stands_aside,
        quoted=found.quoted,
        trimmed=found.trimmed,
        sliding=found.sliding,
        aside=found.aside,
    )


async def _compare(
    threads: Threads,
    request: ClientRequest,
    session: Session,
    known: int,
    aside: Aside,
    *,
    may_add: bool,
    writable: bool,
) -> _Comparison:
    """`known` of the request's first messages are in the cache already. `aside` is from the history's first move."""
    cached, state, key, messages = session.cached, session.state, request.identity.key, request.messages
    raws = messages.raws
    if not any(content.role == "assistant" for content in messages):
        stored = await threads.stored(key, cached, state.head, request.dialect)
        same = request.system == await threads.stored_system(cached, state)
        # An agent's first request may follow one for its title, and its history may begin anew after a compaction.
        is_beside = is_side_request(stored, messages, same_system=same) and not request.options.declares_tools
        return _Comparison(raws, is_beside, quoted=stored if is_beside and quotes(stored, messages[-1].text) else ())
    asked = state.head.length - state.reply_length
    if len(raws) > asked + 1 and known >= asked and not state.sliding:
        # A history that has grown to twice what it was cut to has lost its start once, and is no moving window.
        return _Comparison(raws, aside=aside if len(raws) < 2 * aside.tip.length else Aside())
    stored = await threads.stored(key, cached, state.head, request.dialect)
    preamble = cached.preamble(stored, len(raws))
    fixed = preamble if opens_with(stored, messages, preamble) else 0
    start = moved_to(stored[fixed:], messages[fixed:], anywhere=state.sliding) if may_add else None
    if not start:
        keeps_start = start == 0 and not state.sliding
        return _Comparison(raws, trimmed=is_trimmed(stored, messages), aside=aside if keeps_start else Aside())
    if not ((state.sliding or aside.before) and writable):
        return _Comparison(raws, trimmed=True, aside=Aside(state.head, before=fixed + start), moved=stored)
    earlier = (await threads.stored(key, cached, aside.tip, request.dialect))[: aside.before] or stored[:fixed]
    past = [message.raw for message in (*earlier, *stored[fixed : fixed + start])]
    return _Comparison(past + raws[fixed:], sliding=True, moved=() if state.sliding else stored)
