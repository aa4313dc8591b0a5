"""Gives `history_for` what it needs from the store, and turns its decision into a conversation."""

from contextlib import suppress

from msgspec.structs import replace

from gateway.sessions.conversation import Conversation, Session
from gateway.sessions.request import ClientRequest
from gateway.sessions.threads import Threads
from gateway.store.database import StoreError
from gateway.store.state import Aside, Tip
from policies.schema.policy import History, Policy
from policies.text.reasons import because
from policies.thread import matching
from policies.thread.clients import after_growing
from policies.thread.history import Joined, Past, history_for
from policies.thread.messages import Thread


async def from_store(
    threads: Threads, request: ClientRequest, session: Session, policy: Policy, mode: History
) -> Conversation | None:
    """For a client that may count on the stored thread. None for a sub-agent. Raises `StoreError`."""
    state, fingerprint = session.state, request.fingerprint
    request.messages.check()
    is_retry = request.is_retry and state.last_request == fingerprint
    is_late = not is_retry and fingerprint in state.keyed
    head = state.before_head if is_retry else state.keyed.get(fingerprint, state.head)
    has_paused = bool(policy.idle_timeout and request.at - state.head_at > policy.idle_timeout)
    idle = has_paused and head.length > 0 and not is_late
    base = Tip() if idle else head

    past = await _past(threads, request, session, base)
    is_new_turn = "idempotency-key" in request.headers and not (is_retry or is_late)
    joined = history_for(request.messages, past, mode, is_new_turn=is_new_turn)
    if joined.is_sub_agent:
        return None
    rule = because("idle_timeout") if idle else joined.rule
    if is_retry or is_late:
        rule = because("retry" if is_retry else "late_retry", rule)
    system = request.system or await threads.stored_system(session.cached, state)
    branch, thread = await threads.followed(session.cached, request.dialect, joined.messages)
    return Conversation(
        session=session,
        branch=branch,
        system=await threads.system(session.cached, request.dialect, system),
        thread=thread,
        history="gateway",
        rule=rule,
        client=joined.client,
        side_request=is_late,
        appended=joined.appended,
        found_head=head,
        base=base,
        fingerprint=fingerprint,
        idle=idle,
    )


async def from_client(threads: Threads, request: ClientRequest, session: Session, mode: History) -> Conversation | None:
    """For a client that keeps a history, which is served even if the store is down. None for a sub-agent."""
    cached, state, messages = session.cached, session.state, request.messages
    closest = cached.closest(messages.raws)
    known = closest[1]
    messages.check(len(known))
    is_readable = bool(state.epoch) and not session.store_down
    is_beside = bool(request.unmanaged) or request.path.action == "compact"
    past = Past(state.client)
    if _holds_whole_thread(session, known, len(messages)):
        has_waited = any(sent.results for sent in messages[state.head.length : state.head.length + 1])
        joined = Joined(messages.raws, because("holds_earlier_turn"), after_growing(state.client, has_waited))
    else:
        if is_readable and not is_beside:
            with suppress(StoreError):
                past = await _past(threads, request, session, state.head)
        joined = history_for(messages, past, mode)
    if joined.is_sub_agent:
        return None

    if joined.messages is not messages.raws:
        closest = cached.closest(joined.messages)
    branch, thread = await threads.followed(cached, request.dialect, joined.messages, closest)
    if is_readable and len(new := thread[len(closest[1]) :]) > 2:
        with suppress(StoreError):
            await threads.catch_up(request.identity.key, cached, new)
    restored = len(thread) - len(messages)
    if joined.left_out or (past.left_out and joined.messages is not messages.raws):
        cached.carry_dates(past.stored, thread[: restored + len(matching.through_last_reply(messages))])
    is_masked = joined.hidden or joined.reworded
    conversation = Conversation(
        session=session,
        branch=branch,
        system=await threads.system(cached, request.dialect, request.system),
        thread=await threads.shown(thread, joined.hidden, messages[0]) if is_masked else thread,
        stored_as=thread if is_masked else (),
        history="gateway" if restored > joined.hidden else "client",
        rule=joined.rule,
        client=joined.client,
        side_request=is_beside,
        aside=_aside(session, joined),
    )
    if not past.stored or joined.messages is not messages.raws:
        return conversation
    if any(sent.role == "assistant" for sent in messages):
        # A return to an earlier branch looks like a history that has lost its start, but for being stored already.
        answered = thread[max(thread[max(thread[-1].turn_start - 1, 0)].turn_start, 0)]
        is_known = answered.form in cached.stored or answered.id in cached.dates
        is_trimmed = bool(joined.left_out) or (not is_known and matching.is_trimmed(past.stored, messages))
        return replace(conversation, trimmed=is_trimmed)
    # An agent's first request may follow one for its title, and its history may begin anew after a compaction.
    same_prompt = past.same_prompt and bool(request.system) == bool(state.system)
    if request.options.declares_tools or not matching.is_side_request(past.stored, messages, same_system=same_prompt):
        return conversation
    quoted = past.stored if matching.quotes(past.stored, messages[-1].text) else ()
    return replace(conversation, side_request=True, quoted=quoted)


def _holds_whole_thread(session: Session, known: Thread, length: int) -> bool:
    """Most requests do, and then the stored thread need not be read. `known` is the request's start, from the cache."""
    state = session.state
    asked = state.head.length - state.reply_length
    is_longer = length > state.head.length and len(known) >= asked > 0
    return is_longer and known[asked - 1].id == state.answered


async def _past(threads: Threads, request: ClientRequest, session: Session, head: Tip) -> Past:
    state, cached, key = session.state, session.cached, request.identity.key
    prompt = await threads.stored_system(cached, state)
    left_out = (await threads.stored(key, cached, state.aside.tip, request.dialect))[: state.aside.before]
    stored = await threads.stored(key, cached, head, request.dialect)
    same_prompt = request.system == prompt or not request.system
    return Past(state.client, stored, cached.preamble(stored, len(request.messages)), left_out, same_prompt)


def _aside(session: Session, joined: Joined) -> Aside:
    if joined.left_out:
        return Aside(session.state.head, joined.left_out)
    return session.state.aside if joined.client in ("moved_once", "reworded_once") else Aside()
