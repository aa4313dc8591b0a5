"""The plan for a request, as a snapshot that is never stored. It calls no model and changes nothing."""

from msgspec.structs import replace

from gateway.core.tasks import computed
from gateway.pipeline.planning import unrecorded_planner
from gateway.pipeline.snapshot_rows import plan_row
from gateway.retrieval.searcher import Searcher
from gateway.sessions.request import ClientRequest
from gateway.snapshots.snapshot import Snapshot, assembled
from gateway.store.rows import Rows
from gateway.store.store import Store
from gateway.upstreams.limits import Limits
from policies.text.jsontext import Json
from policies.text.tokens import Count

_FIGURES = ("policy", "turn", "budget", "tokens_received", "tokens_history", "tokens_sent", "sources")
_FOR_CALLERS = (*_FIGURES, "outcome", "history", "marks")


async def preview(store: Store, limits: Limits, searcher: Searcher, count: Count, request: ClientRequest) -> Snapshot:
    attempt = await unrecorded_planner(store, limits, searcher, count).first_attempt(request, preview=True)
    who = attempt.request.identity

    def record() -> Snapshot:
        rows = Rows()
        row, detail = plan_row(attempt, rows)
        row |= {"tenant": who.tenant, "user_id": who.user, "session_id": who.session, "agent_id": who.agent}
        row |= {"id": "preview", "outcome": "preview", "session": who.key, "detail": rows.json(detail)}
        thread = attempt.conversation.stored_as or attempt.conversation.thread
        return assembled(row, rows.texts, rows.prompts, [message.raw for message in thread])

    return await computed(record, long=True)


def for_caller(snapshot: Snapshot, request: ClientRequest) -> Json:
    """The figures, and no text but what is made from the request's own messages.

    A real request shows the operator's instructions and documents, the profile and a stored history to the model
    alone, and not even to the model if the upstream refuses the caller's key.
    """
    whole = snapshot.as_json()
    own_thread = snapshot.thread[snapshot.detail.start :] == request.messages.raws and snapshot.system == request.system
    withheld = [name for name in snapshot.layers if not (own_thread and snapshot.layers[name].quotes_thread)]
    shown = {name: whole[name] for name in _FOR_CALLERS}
    shown["layers"] = {
        name: {"tokens": layer["tokens"]} if name in withheld else layer for name, layer in whole["layers"].items()
    }
    if not own_thread:
        return shown | {"sent": None, "withheld": ["history", *withheld]}
    tags = {item.block for name in withheld for item in snapshot.layers[name].items}
    blanks = {id: _blank(tag) for tag, _, id in snapshot.detail.blocks if tag in tags}
    window = replace(snapshot, texts={**snapshot.texts, **blanks}).window
    return shown | {
        "sent": snapshot.dialect.requests.with_messages(
            {}, snapshot.dialect.messages.arranged([*snapshot.system, *window.values()])
        ),
        "withheld": withheld,
    }


def _blank(tag: str) -> str:
    """A footer has no tag."""
    return f"<{tag}>(withheld)</{tag}>\n\n" if tag else "(withheld)\n\n"
