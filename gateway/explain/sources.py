"""Finds a text where it waits to be sent, such as in documents and pins, and says why no request got it."""

from sqlalchemy import select

from gateway.config.loader import Config
from gateway.explain.findings import Finding
from gateway.explain.needle import Needle
from gateway.knowledge.lookup import open_to
from gateway.snapshots.snapshot import Snapshot
from gateway.store.store import Store
from gateway.store.tables import kb_documents, pins
from policies.text.jsontext import Json
from policies.text.reasons import Reason, because

_MOST = 3


async def sources(store: Store, config: Config, needle: Needle, last: Snapshot | None) -> list[Finding]:
    """`last` is the request in question, if there is one and it did not hold the text."""
    rows, sqlite, found = store.database.rows, store.database.is_sqlite, []
    query = select(*kb_documents.c["collection", "name", "text"])
    for row in await rows(query.where(needle.may_be_in(kb_documents.c.text, sqlite=sqlite)).limit(_MOST)):
        if needle.is_in(row.text):
            text = because("said.document", row.name, row.collection, needle.excerpt(row.text))
            found.append(Finding("said", "documents", text))
            if why := _passed_over(config, row.collection, row.name, last):
                found.append(Finding("cause", *why, last.row["id"] if last else None))
    for row in await rows(select(pins).where(needle.may_be_in(pins.c.text, sqlite=sqlite)).limit(_MOST)):
        if needle.is_in(row.text):
            owner = row.tenant, row.user_id or "(none)", row.session_id or "(any)"
            found.append(Finding("said", "pins", because("said.pin", *owner)))
    return found


def unsent_items(last: Snapshot) -> list[Finding]:
    """For a text that is nowhere in the store. What a layer fetched is stored only if it was sent."""
    found = []
    for name, layer in last.layers.items():
        unsent = [item for item in layer.items if item.span is None and item.position is None]
        if unsent and name != "knowledge":
            origins = ", ".join(item.origin or "?" for item in unsent)
            found.append(Finding("cause", name, because("unsent_items", name, origins), last.row["id"]))
    return found


def left_to_past_chats(config: Config, holder: Json, last: Snapshot) -> Finding | None:
    """For a text of another session, `holder`, which the request's policy could have quoted."""
    policy, row = config.router.policies.get(last.row["policy"]), last.row
    is_by_user = policy and policy.past_chats and policy.past_chats.scope.lower() == "x-user-id"
    if not (is_by_user and row["user_id"] and (row["tenant"], row["user_id"]) == (holder["tenant"], holder["user_id"])):
        return None
    return Finding("cause", "past_chats", because("not_from_past_chats"), row["id"], session=holder["key"])


def _passed_over(config: Config, collection: str, document: str, last: Snapshot | None) -> tuple[str, Reason] | None:
    policies = config.router.policies
    searching = [name for name, p in policies.items() if p.knowledge and collection in p.knowledge.collections]
    setting = f"knowledge: {{collections: [{collection}]}}"
    if last is None:
        return None if searching else ("not_searched", because("no_policy_searches", setting))
    if last.row["policy"] not in searching:
        return "not_searched", because("policy_does_not_search", last.row["policy"], setting)
    if not open_to(config, last.row["tenant"], [collection]):
        return "not_searched", because("tenant_not_listed", collection, last.row["tenant"])
    if (layer := last.layers.get("knowledge")) is None:
        return "not_searched", because("searched_no_documents")
    ours = [item for item in layer.items if document in item.origin]
    if any(item.span for item in ours):
        why = because("other_passages_sent")
    elif ours:
        why = because("turned_down", ours[0].score)
    else:
        why = because("document_unmatched")
    return "not_retrieved", because("passed_over", why)
