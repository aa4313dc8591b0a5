"""Follows the ids by which a request refers to earlier replies: a reply to continue, or single items of one.

Under a held key all tenants are one account to the provider. So there an id is accepted only from the tenant and the
user to whom it was given.
"""

from collections import defaultdict

from msgspec.structs import replace

from gateway.core.api_errors import APIError
from gateway.sessions.cache import CachedSession
from gateway.sessions.conversation import Conversation, Session, unavailable
from gateway.sessions.request import ClientRequest, Previous
from gateway.sessions.threads import Threads
from gateway.store.database import StoreError
from gateway.store.provider_ids import OwnedReply, meant_by, replies_named
from gateway.store.store import Store
from gateway.upstreams.target import target_for
from policies.dialects.base import Reference, StateFormat
from policies.dialects.fields import mapping
from policies.text.jsontext import Json, loads
from policies.text.reasons import because
from policies.thread.repair import repaired


async def with_previous(store: Store, request: ClientRequest) -> ClientRequest:
    """The request with the reply that it continues, and in that reply's session unless it names another."""
    if (state := request.dialect.state) is None:
        return request
    if (hidden := state.out_of_sight(request.body)) == "conversation" and not _may_relay(request, "conversations"):
        problem = "A conversation could show one tenant another's data under the gateway's key"
        raise APIError(403, "endpoint_not_relayed", f"{problem}. To allow it, list conversations* in upstream.relay.")
    if id := state.previous(request.body):
        try:
            request = await _continuing(store, request, state, id)
        except StoreError as error:
            raise unavailable(error) from None
    return replace(request, unmanaged=because(f"unmanaged.{hidden}")) if hidden else request


async def from_previous(threads: Threads, request: ClientRequest, previous: Previous, session: Session) -> Conversation:
    """Raises `StoreError`."""
    dialect, cached = request.dialect, session.cached
    request.messages.check()
    holder = cached if previous.owner.key == request.identity.key else CachedSession()
    stored = await threads.stored(previous.owner.key, holder, previous.tip, dialect)
    branch, thread = await threads.followed(cached, dialect, repaired(stored, request.messages))
    return Conversation(
        session=session,
        branch=branch,
        system=await threads.system(cached, dialect, [*request.system, *previous.system]),
        thread=thread,
        history="gateway",
        rule=because("continues_reply", len(stored)),
    )


async def with_references(store: Store, request: ClientRequest, session: Session) -> ClientRequest:
    """The request with each reference that was recorded made to read as the item that it names."""
    state, raws, known = request.dialect.state, request.messages.raws, session.cached.referenced
    if state is None or not (references := state.references(raws)):
        return request
    if _has_own_account(request):
        references = {at: reference for at, reference in references.items() if reference.is_bare}
    if new := {
        reference.id: (reference, raws[at]) for at, reference in references.items() if reference.id not in known
    }:
        try:
            known |= await _look_up(store, request, state, new)
        except StoreError as error:
            if not _has_own_account(request):
                raise unavailable(error) from None
    found = {at: known[id] for at, (id, is_bare) in references.items() if is_bare and known.get(id, (None,))[0]}
    if not found:
        return request
    resolved = [(found[at][0] or raw) if at in found else raw for at, raw in enumerate(raws)]
    holders = {held_by for _, held_by in found.values()} | ({request.held_by} - {None})
    held_by = holders.pop() if len(holders) == 1 else ""
    return replace(request, messages=request.messages.with_raws(resolved), unresolved=request.messages, held_by=held_by)


def _own(id: str, candidates: list[OwnedReply], request: ClientRequest, state: StateFormat) -> OwnedReply | None:
    """Raises `APIError` if the id could mean two threads. Some servers give the same id twice."""
    if len(meant := meant_by(request.identity, candidates)) > 1:
        status, code, field = state.NOT_FOUND
        problem = f"The upstream has given the id {id[:100]!r} in more than one conversation, so neither is continued."
        raise APIError(status, code, f"{problem} Send X-Session-Id with every request.", field)
    return next(iter(meant), None)


async def _continuing(store: Store, request: ClientRequest, state: StateFormat, id: str) -> ClientRequest:
    candidates, who = (await replies_named(store.database, [id])).get(id, []), request.identity
    if (found := _own(id, candidates, request, state)) is None and (
        state.RESENDS or not _may_pass(request, candidates)
    ):
        status, code, field = state.NOT_FOUND
        raise APIError(status, code, f"The gateway has no reply with the id {id[:100]!r} for this key and user.", field)
    if found and not who.session:
        body_user = "" if who.header_user else who.body_user or found.owner.body_user
        request = replace(request, identity=replace(found.owner, body_user=body_user))
    if found is None or not found.reply.tip.length:
        return replace(request, unmanaged=because("unmanaged.previous"))
    texts = await store.reader.texts(found.owner.key, filter(None, [found.reply.handed_down]))
    system, inherited = loads(texts[found.reply.handed_down]) if texts else ([], {})
    body = request.body
    fields = {
        name: value | mapping(body.get(name)) if isinstance(value, dict) else body.get(name, value)
        for name, value in inherited.items()
    }
    return replace(
        request,
        previous=Previous(found.owner, found.reply.tip, system, fields),
        options=request.dialect.requests.options(body | fields),
        held_by=found.reply.held_by,
    )


async def _look_up(
    store: Store, request: ClientRequest, state: StateFormat, new: dict[str, tuple[Reference, Json]]
) -> dict[str, tuple[Json | None, str]]:
    named, results = await replies_named(store.database, new), dict[str, tuple[Json | None, str]]()
    wanted: defaultdict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for id, (reference, _) in new.items():
        results[id], candidates = (None, ""), named.get(id, [])
        found = _own(id, candidates, request, state)
        # Reasoning that a local server wrote has an id that was never the provider's to look up.
        if found is None and (candidates or reference.is_bare) and not _may_pass(request, candidates):
            problem = f"The gateway has no item with the id {id[:100]!r} for this key and user."
            raise APIError(404, "item_not_found", problem, request.dialect.requests.MESSAGES)
        if found and reference.is_bare and found.reply.tip.length:
            wanted[found.owner.key][found.reply.tip.form] = id, found.reply.held_by
    for key, forms in wanted.items():
        for node in await store.reader.messages(key, list(forms), request.dialect):
            id, held_by = forms[node.form]
            results[id] = state.resolved(new[id][1], node.raw), held_by
    return results


def _may_pass(request: ClientRequest, others: list[OwnedReply]) -> bool:
    """Whether an id that is not the caller's may be left for the provider to judge."""
    return _has_own_account(request) or (not others and _may_relay(request, request.dialect.requests.PATH))


def _may_relay(request: ClientRequest, path: str) -> bool:
    return _has_own_account(request) or request.config.settings.upstream.relays(path)


def _has_own_account(request: ClientRequest) -> bool:
    return target_for(request.config.settings, request.model).callers_key
