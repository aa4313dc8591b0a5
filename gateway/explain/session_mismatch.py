"""Causes outside the policy: the text was said in one session, and the later requests went to another.

People begin new chats, and many share one key. So another session is a cause only with evidence that it is the same
conversation. Without any, it is a note that says what is not known.
"""

from collections.abc import Collection, Container

from sqlalchemy import Select, select

from gateway.explain.findings import Finding
from gateway.explain.needle import Needle
from gateway.explain.request_names import Names
from gateway.explain.traces import Stored, Traces, traces_in
from gateway.store.store import Store
from gateway.store.tables import messages, sessions, snapshots
from policies.text.jsontext import Json, digest
from policies.text.reasons import Reason, because

_MOST, _MOST_LOOKED_AT = 3, 20
_SOON = 3600
"""Seconds. Another session of the same caller that begins later than this is taken to be meant as a new one."""


async def mixups(
    store: Store, session: Json, holders: Container[str], said_at: float, *, guesses: bool
) -> list[Finding]:
    """`holders` are the keys of the sessions that hold the text. Without `guesses`, only causes are given."""
    later = select(sessions).where(sessions.c.key != session["key"], sessions.c.updated_at > said_at)
    caller = later.where(sessions.c.tenant == session["tenant"], sessions.c.user_id == session["user_id"])
    caller = caller.where(sessions.c.created_at > said_at, sessions.c.created_at < session["updated_at"] + _SOON)
    # Without a user id, a key's other sessions are other people's, unless this one looks cut short.
    worth_a_note = bool(session["user_id"]) or session["requests"] == 1
    searches = [
        (caller.where(sessions.c.session_id == ""), 1, worth_a_note or bool(session["session_id"])),
        (caller.where(sessions.c.session_id.not_in(["", session["session_id"]])), 1, worth_a_note),
    ]
    if session["session_id"]:
        searches.insert(0, (later.where(sessions.c.session_id == session["session_id"]), _MOST, True))

    found = []
    for query, most, with_notes in searches:
        rows = await store.database.rows(query.order_by(sessions.c.created_at).limit(_MOST_LOOKED_AT))
        told = [await apart(store, session, row._asdict()) for row in rows if row.key not in holders]
        found += ([finding for finding in told if finding.kind == "cause"] or told * (with_notes and guesses))[:most]
    return found


async def said_before(
    store: Store, session: Json, traces: Traces, needle: Needle, holders: Collection[str]
) -> Finding | None:
    """For a session whose user said the text only after some requests: the session in which they had said it before.

    That they had to say it again is evidence that the two are one conversation.
    """
    first = _first_said(traces)
    asked = (request for request, _ in traces.requests if "side_request" not in request.flags)
    lacking = [request for request in asked if first is not None and request.seq < first.seq]
    if not lacking:
        return None
    began, s = lacking[0].at, sessions.c
    related = (s.tenant == session["tenant"]) & (s.user_id == session["user_id"]) & (s.updated_at > began - _SOON)
    related = related | (s.session_id == session["session_id"]) if session["session_id"] else related
    query = select(sessions).where(related, s.key != session["key"], s.created_at < lacking[-1].at)
    query = query.order_by(s.key.not_in(holders), s.updated_at.desc()).limit(_MOST_LOOKED_AT)
    for holder in (row._asdict() for row in await store.database.rows(query)):
        theirs = await traces_in(store, holder["key"], needle)
        if theirs is None or (said := _first_said(theirs)) is None or said.at > lacking[-1].at:
            continue
        # Without a name in common, only a text that nobody else has used ties the two together.
        is_tied = len(holders) == 2 or any(holder[n] and holder[n] == session[n] for n in ("user_id", "session_id"))
        is_sure = (is_tied and holder["updated_at"] <= began) or _same_names(holder, session)
        code, fact = _difference(holder, session)
        which = Names(traces).some(request for request in lacking if request.at >= said.at)
        if is_sure or await _carries_on(store, holder["key"], session["key"]):
            text = because("sentences", fact, because("said_before_change", which))
            return Finding("cause", code, text, lacking[-1].id, session=holder["key"])
        text = because("sentences", fact, because("maybe_said_before", which))
        return Finding("note", code, text, lacking[-1].id, session=holder["key"])
    return None


def _first_said(traces: Traces) -> Stored | None:
    """The first request whose thread has the text in a message of the user's."""
    holding: set[str] = set()
    for form, node in traces.nodes.items():
        if node.parent in holding or (form in traces.said and node.role == "user"):
            holding.add(form)
    return next((request for request, _ in traces.requests if request.leaf in holding), None)


async def apart(store: Store, holder: Json, other: Json, *, is_about_other: bool = False) -> Finding:
    """Why `other` is not the session that holds the text. The reader has asked about `holder`, or else `other`."""
    code, fact = _difference(holder, other)
    if is_about_other and code == "other_session_id":
        fact = because("said_under_id", fact.values[0], holder["session_id"])
    newest = select(snapshots.c.id).where(snapshots.c.session == other["key"]).order_by(snapshots.c.seq.desc())
    snapshot = next((row.id for row in await store.database.rows(newest.limit(1))), None)
    if await _carries_on(store, holder["key"], other["key"]):
        text = because("sentences", fact, because("quotes_reply"))
    elif _same_names(holder, other):
        text = because("sentences", fact, because("separate_session"))
    else:
        same_user = holder["user_id"] and holder["user_id"] == other["user_id"]
        text = because("sentences", fact, because("maybe_unrelated") if same_user else because("maybe_anothers"))
        return Finding("note", code, text, snapshot, session=other["key"])
    return Finding("cause", code, text, snapshot, session=other["key"])


async def _carries_on(store: Store, holder: str, other: str) -> bool:
    """Whether the client sent `other` a reply that it got in `holder`, and never in `other`."""

    def replies(session: str) -> Select[str]:
        forms = select(snapshots.c.reply).where(snapshots.c.session == session)
        return select(messages.c.text).where(messages.c.session == session, messages.c.form.in_(forms)).correlate(None)

    quoted = select(messages.c.form).where(messages.c.session == other, messages.c.role == "assistant")
    quoted = quoted.where(messages.c.text.in_(replies(holder)), messages.c.text.not_in(replies(other)))
    # A reply that only calls tools has no text, which is the same in everybody's.
    return bool(await store.database.rows(quoted.where(messages.c.text != digest("")).limit(1)))


def _same_names(holder: Json, other: Json) -> bool:
    """The id is the same, and either a header was left out or only the key of one named user differs."""
    if not holder["session_id"] or holder["session_id"] != other["session_id"]:
        return False
    if holder["tenant"] != other["tenant"]:
        return bool(holder["user_id"]) and holder["user_id"] == other["user_id"]
    return all(holder[name] == other[name] or not (holder[name] and other[name]) for name in ("user_id", "agent_id"))


def _difference(holder: Json, other: Json) -> tuple[str, Reason]:
    who = because("same_user") if holder["user_id"] else because("same_key")
    if not other["session_id"]:
        return "no_session_id", because("later_without_id", who)
    if not holder["session_id"]:
        return "no_session_id", because("said_without_id", who, other["session_id"])
    if holder["session_id"] != other["session_id"]:
        return "other_session_id", because("other_session_id", who, other["session_id"])
    names = {"tenant": ("other_key", "key"), "user_id": ("other_user", "X-User-Id")}
    column = next((name for name in names if holder[name] != other[name]), "agent_id")
    code, what = names.get(column, ("other_agent", "X-Agent-Id"))
    theirs, ours = (f'"{row[column]}"' if row[column] else "none" for row in (other, holder))
    return code, because("id_shared", other["session_id"], what, theirs, ours)
