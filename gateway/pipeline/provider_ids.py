"""Records the ids that a provider has given to a reply, so that later requests can continue it or quote its items."""

from functools import partial

from gateway.pipeline.exchange import Exchange
from gateway.pipeline.rendering import without_own_tool
from gateway.store.provider_ids import RecordedReply, id_row
from gateway.store.rows import Row, Rows
from gateway.store.state import Tip
from policies.thread.messages import Thread


def id_rows(exchange: Exchange, reply: Thread, rows: Rows) -> list[Row]:
    """A reply that did not join the thread is recorded only as its tenant's."""
    attempt, reader = exchange.attempt, exchange.reader
    request, target, state = attempt.request, attempt.target, attempt.request.dialect.state
    if state is None or not reader.id or not state.may_be_continued(request.body):
        return []
    # The servers that report their own window are the local ones and the routers, which remember nothing.
    remembers = reader.is_kept and not target.settings.litellm and attempt.budget.limit.source != "upstream"
    holder = target.account if remembers and request.held_by != "" and not exchange.stopped else ""
    record = partial(RecordedReply, body_user=request.identity.body_user)
    named = {id: message for message in reply if (id := state.id_of(message.raw))}
    items = [id_row(id, record(Tip.of([message]), holder)) for id, message in named.items()]
    if not reply or request.unmanaged:
        return [*items, id_row(reader.id, record(model=target.model, items=tuple(named)))]
    body = without_own_tool(attempt.sent.body) if attempt.plan.offers_recall else attempt.sent.body
    system, fields = state.handed_down(body, [message.raw for message in attempt.conversation.system])
    is_whole = not (attempt.plan.is_cut or attempt.plan.edits)
    handed_down = rows.json([system, fields]) if system or fields else ""
    recorded = record(Tip.of(reply), holder * is_whole, target.model, handed_down, tuple(named))
    return [*items, id_row(reader.id, recorded)]
