"""Decides which history a request gets: its own messages, or the stored thread with those after it."""

from msgspec import Struct
from msgspec.structs import replace

from policies.dialects.dialect import Contents
from policies.schema.policy import History
from policies.text.jsontext import Json
from policies.text.reasons import Reason, because
from policies.thread import matching
from policies.thread.clients import Client, after_growing, keeps_history
from policies.thread.messages import Thread
from policies.thread.repair import repaired


class Past(Struct, frozen=True):
    """What the session knows when a request arrives."""

    client: Client = "sends_new"
    stored: Thread = ()
    preamble: int = 0
    """How many messages the first request brought as a greeting or as examples."""
    left_out: Thread = ()
    """After `moved_once` or `reworded_once`, the messages that the client left out or changed."""
    same_prompt: bool = True


class Joined(Struct, frozen=True):
    messages: list[Json]
    """The thread to store."""
    rule: Reason
    client: Client = "sends_new"
    appended: bool = False
    """The request is only a new turn, so it may follow another head if a concurrent turn has moved it."""
    is_sub_agent: bool = False
    left_out: int = 0
    """How many of the stored thread's first messages to remember, in case the next request leaves out more."""
    hidden: int = 0
    """How many of the thread's first messages are there only so that the rest need not be stored again."""
    reworded: bool = False
    """The same holds for the first message, and the model gets the request's own in its place."""


def history_for(messages: Contents, past: Past, mode: History, *, is_new_turn: bool = False) -> Joined:
    """`is_new_turn` says that the request has an `Idempotency-Key` that the session has not seen."""
    stored, client = past.stored, past.client
    if mode == "gateway":
        return replace(join(stored, messages, preamble=past.preamble), client=client)

    shows_history = matching.holds_earlier_turn(messages, first_request=not stored)
    may_delegate = mode == "auto" and not past.same_prompt and bool(stored and stored[-1].pending_calls)
    if may_delegate and client != "resends" and not matching.continues_calls(stored, messages):
        return Joined(messages.raws, because("sub_agent"), is_sub_agent=True)
    if shows_history or keeps_history(client):
        rule = because("holds_earlier_turn" if shows_history else "sent_history_before")
        return _resent(messages, past, rule, restores=mode == "auto")
    if mode == "client" or not (stored and messages):
        begun = Joined(messages.raws, because("begins_thread"), appended=mode == "auto")
        return replace(begun, client="resends_loop") if _has_calls(messages) else begun

    if matching.through_last_reply(messages):
        if start := matching.start_in(stored, messages, anywhere=True):
            return Joined(repaired(stored[:start], messages), because("continues_thread", start + 1))
        return Joined(messages.raws, because("holds_reply"), "resends_loop")
    if client == "resends_loop" and stored[-1].pending_calls and not messages[0].results:
        return Joined(messages.raws, because("sent_history_before"))
    if matching.repeats_only_turn(stored, messages) and not is_new_turn:
        return Joined(messages.raws, because("regeneration"))
    return join(stored, messages)


def join(stored: Thread, messages: Contents, *, preamble: int = 0) -> Joined:
    """For a client that leaves its history to the gateway. Its thread was seeded with `preamble` messages."""
    if not stored:
        return Joined(messages.raws, because("begins_thread"), appended=True)
    if any(sent.compacts for sent in messages):
        return Joined(messages.raws, because("compacted"))
    if matching.opens_with(stored, messages, preamble):
        joined = join(stored, messages[preamble:])
        return replace(joined, rule=because("after_preamble", joined.rule))
    if len(messages) == 1 and messages[0].outputs and messages[0].outputs == stored[-1].content.outputs:
        # The provider paused its own tools, and the client has sent that reply back for it to go on.
        return Joined(repaired(stored[:-1], messages), because("continues_thread", len(stored)))
    if not (opening := matching.through_last_reply(messages)):
        return Joined(repaired(stored, messages), because("appended"), appended=True)
    start = matching.longest_match(stored, opening)
    if start is None:
        return Joined(repaired(stored, messages), because("appended_without_match"), appended=True)
    return Joined(repaired(stored[:start], messages), because("continues_thread", start + 1))


def _resent(messages: Contents, past: Past, rule: Reason, *, restores: bool) -> Joined:
    """For a client that keeps a history. Unless the gateway `restores` its past, the model gets only the request."""
    stored, client, raws = past.stored, past.client, messages.raws
    fixed = past.preamble if matching.opens_with(stored, messages, past.preamble) else 0
    start = matching.start_in(stored[fixed:], messages[fixed:], anywhere=client == "keeps_last")
    if start == 0:
        is_repeat = client == "moved_once" and len(matching.through_last_reply(messages)) < len(stored)
        return Joined(raws, rule, client if is_repeat else after_growing(client, bool(stored[-1].pending_calls)))
    if start is None:
        if not matching.differs_only_at_first(stored, messages):
            return Joined(raws, rule, "resends")
        if client not in ("reworded_once", "rewords"):
            return Joined(raws, rule, "reworded_once", left_out=1)
        first = (past.left_out or stored)[0]
        return Joined([first.raw, *raws[1:]], rule, "rewords", reworded=True)
    if client not in ("moved_once", "keeps_last") or (fixed and not restores):
        return Joined(raws, rule, "moved_once", left_out=fixed + start)
    earlier = [message.raw for message in (*(past.left_out or stored[:fixed]), *stored[fixed : fixed + start])]
    if restores:
        return Joined(earlier + raws[fixed:], because("keeps_last_messages", len(earlier) - fixed), "keeps_last")
    return Joined(earlier + raws, rule, "keeps_last", hidden=len(earlier))


def _has_calls(messages: Contents) -> bool:
    return any(sent.calls for sent in matching.through_last_reply(messages)[-1:])
