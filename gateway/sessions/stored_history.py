"""The thread of a client that leaves its history to the gateway, or has not yet shown that it keeps one."""

from msgspec.structs import replace

from gateway.sessions.conversation import Conversation, Session
from gateway.sessions.request import ClientRequest
from gateway.sessions.threads import Threads
from gateway.store.state import Aside, Tip
from policies.schema.policy import Policy
from policies.text.reasons import because
from policies.thread.history import (
    Evidence,
    Joined,
    guess,
    join,
    through_last_reply,
)

_MOST_EDITS = 2
"""More lone messages in a row that are all alike come from a template, not from someone who is editing."""


async def from_store(
    threads: Threads, request: ClientRequest, session: Session, policy: Policy, *, guessing: bool
) -> Conversation:
    """Raises `StoreError`."""
    state, cached, key, messages = session.state, session.cached, request.identity.key, request.messages
    messages.check()
    fingerprint = request.fingerprint
    retried = request.is_retry and state.last_request == fingerprint
    late = not retried and fingerprint in state.keyed
    head = state.before_head if retried else state.keyed.get(fingerprint, state.head)
    idle = bool(policy.idle_timeout and head.length and not late and request.at - state.head_at > policy.idle_timeout)
    base = Tip() if idle else head
    aside = state.aside if guessing and not (idle or late or state.aside.before) else Aside()
    earlier = await threads.stored(key, cached, aside.tip, request.dialect)
    stored = await threads.stored(key, cached, base, request.dialect)

    is_lone = not through_last_reply(messages)
    if retried and aside.edits and is_lone:
        # Its first attempt was taken for an edit, and has put the thread before it aside already.
        joined = Joined(messages.raws, because("stands_alone"))
    elif guessing:
        evidence = Evidence(
            aside=earlier,
            may_edit=aside.edits < _MOST_EDITS,
            resends_steps=state.resends_steps and not retried,
            is_new_turn="idempotency-key" in request.headers and not (retried or late),
        )
        joined = guess(stored, messages, evidence)
    else:
        joined = join(stored, messages, preamble=cached.preamble(stored, len(messages)))

    system = await threads.system(cached, request.dialect, request.system or await threads.stored_system(cached, state))
    branch, thread = await threads.followed(cached, request.dialect, joined.messages)
    if restored := bool(earlier) and is_lone and len(thread) > len(messages):
        cached.carry_dates(stored, whole := thread[: len(thread) - len(messages)])
        base = Tip.of(whole)
    rule = because("idle_timeout") if idle else joined.rule
    rule = because("retry", rule) if retried else rule
    rule = because("late_retry", rule) if late else rule
    puts_aside = joined.sets_aside and not retried
    return Conversation(
        session=session,
        branch=branch,
        system=system,
        thread=thread,
        history="gateway",
        rule=rule,
        side_request=late,
        appended=joined.appended,
        found_head=head,
        base=base,
        fingerprint=fingerprint,
        idle=idle,
        aside=Aside() if restored else replace(aside, edits=aside.edits + puts_aside),
        put_aside=stored if puts_aside else (),
    )
