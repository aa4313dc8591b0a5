"""Writes the request that goes upstream. One that needs no change is the client's own bytes."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

from msgspec import Struct

from gateway.sessions.conversation import Conversation
from gateway.sessions.request import ClientRequest
from gateway.snapshots.detail import Layout, RoundForm
from gateway.upstreams.families import cache_marks_of
from gateway.upstreams.logins import is_chatgpt
from gateway.upstreams.target import Target
from policies.dialects.anthropic import thinking
from policies.dialects.base import RequestOptions
from policies.dialects.cache_lifetime import marked_lifetime
from policies.dialects.cache_marks import caching_no_more, unmarked, with_breakpoints, with_cache_control
from policies.dialects.content import RemoveReasoning
from policies.dialects.dialect import Dialect
from policies.dialects.known import CHAT
from policies.layers.recall_tool import definition
from policies.planner.budget import ModelLimit, fitted_output_limit
from policies.planner.cache_marks import cache_places
from policies.planner.plan import Plan
from policies.schema.policy import Policy
from policies.text.jsontext import Json, dumps, with_fields
from policies.thread.clients import keeps_history


class Rendered(Struct, frozen=True):
    messages: list[Json]
    """The plan's, with cache marks."""
    layout: Layout
    body: Json
    data: bytes
    headers: Mapping[str, str]
    """The caller's, with any flag that the body needs."""
    lifetime: str
    """The longest that its cache marks ask for, such as `1h`."""

    __repr__ = object.__repr__  # It holds a key.


def with_settings(request: ClientRequest, policy: Policy, target: Target) -> Json:
    """The body with the policy's request settings, and with the name that the upstream has for its model."""
    settings, body = policy.request, with_fields(request.body, request.previous.fields if request.previous else {})
    with_options = partial(request.dialect.requests.with_options, newer=target.wants_newer_limit)
    if request.path.action != "reply":
        # The endpoints that count and compact refuse the settings of a reply.
        body = with_options(body, model=settings.model)
    else:
        output_limit = None if is_chatgpt(target, request.headers) else settings.max_tokens
        body = with_options(body, model=settings.model, temperature=settings.temperature, output_limit=output_limit)
        body = with_fields(body, settings.extra)
    renamed = target.name != target.model or (request.path.deployment and target.own_address)
    return with_options(body, model=target.name) if renamed and not target.settings.litellm else body


def render(
    request: ClientRequest,
    conversation: Conversation,
    target: Target,
    planned: Plan,
    body: Json,
    options: RequestOptions,
    limit: ModelLimit,
    *,
    marks: bool = True,
) -> Rendered:
    """Without `marks`, the only cache marks are those that the client has sent in this request."""
    dialect, messages, headers = request.dialect, planned.messages, request.headers
    layout = _layout(request, conversation, target, planned)
    if layout != "received":
        is_changed = layout == "arranged" or bool(planned.edits)
        if marks and not is_chatgpt(target, headers):
            messages = _with_cache_marks(request, conversation, target, planned, body, options, is_changed=is_changed)
        else:
            messages = _without_stored_marks(request, planned)
        body = dialect.requests.with_messages(
            body, dialect.messages.arranged(messages) if layout == "arranged" else messages
        )
    if planned.offers_recall:
        tools = options.tools if isinstance(options.tools, list) else []
        body = body | {"tools": [*tools, definition(dialect, planned.inputs.policy)]}
    if _asks_to_drop_thinking(planned, target):
        body, flags = thinking.dropping_stale(body), headers.get("anthropic-beta", "")
        if thinking.BETA not in flags:
            headers = {**headers, "anthropic-beta": f"{flags},{thinking.BETA}".lstrip(",")}
    if not request.unmanaged and (
        output_limit := fitted_output_limit(options, limit, planned.total + planned.inputs.reserved)
    ):
        body = dialect.requests.with_lower_limit(body, output_limit)
    data = request.data if body is request.body else dumps(body)
    return Rendered(messages, layout, body, data, headers, marked_lifetime(body))


def with_steps(dialect: Dialect, first: Json, steps: list[Json], form: RoundForm) -> Json:
    """The request again, with the recall tool's calls and answers."""
    if form == "plain":
        return without_own_tool(first)
    body, messages = caching_no_more(dialect, first, list(chain(*dialect.requests.split(first))))
    messages += steps
    if form != "open" and len(body["tools"]) == 1:
        body = body | dialect.requests.NO_CALLS
    elif form != "open":
        body = without_own_tool(body)
        if form == "last_bound":
            messages = dialect.messages.arranged([dialect.edited(raw, [RemoveReasoning()]) for raw in messages])
    return dialect.requests.with_messages(body, messages)


def without_own_tool(body: Json) -> Json:
    """The recall tool is the last of a request that offers it."""
    tools = body["tools"][:-1]
    return {name: value for name, value in body.items() if name != "tools"} | ({"tools": tools} if tools else {})


def _layout(request: ClientRequest, conversation: Conversation, target: Target, planned: Plan) -> Layout:
    if request.unmanaged:
        return "received"
    if planned.is_cut or request.held_by not in (None, target.account):
        return "arranged"
    added = conversation.added_to(request.messages)
    if request.previous and not planned.edits and added == request.previous.tip.length:
        return "received"
    return "arranged" if added or request.previous else "listed"


def _with_cache_marks(
    request: ClientRequest,
    conversation: Conversation,
    target: Target,
    planned: Plan,
    body: Json,
    options: RequestOptions,
    *,
    is_changed: bool,
) -> list[Json]:
    dialect, kind = request.dialect, cache_marks_of(target, request.dialect)
    # Clients of chat completions do not mark for Claude, so the gateway does even where it has changed nothing.
    is_always = target.settings.cache_marks or (kind == "anthropic" and (dialect is CHAT or target.settings.litellm))
    if not kind or not (is_changed or is_always):
        return planned.messages
    # Storing a prompt costs a quarter more, which a request that stands alone never earns back.
    is_known = request.identity.session or request.previous or keeps_history(conversation.client)
    places = cache_places(
        planned,
        received=len(request.messages),
        continues=bool(is_known) and not conversation.side_request,
        may_loop=bool(options.tools),
    )
    if kind == "openai":
        return with_breakpoints(dialect, planned.messages, places)
    return with_cache_control(dialect, planned.messages, body, places, translated=bool(target.settings.litellm))


def _without_stored_marks(request: ClientRequest, planned: Plan) -> list[Json]:
    places = cache_places(planned, received=len(request.messages), continues=False, may_loop=False)
    stored = range(places.after_system if request.system else 0, places.first_received)
    return [unmarked(raw) if place in stored else raw for place, raw in enumerate(planned.messages)]


def _asks_to_drop_thinking(planned: Plan, target: Target) -> bool:
    """A request that LiteLLM translates is never the client's own bytes, so there it is always safe to ask."""
    binding = planned.binding
    if binding is None or planned.inputs.adaptation.strips_stale:
        return False
    may_be_stale = binding.stale or binding.changes or target.settings.litellm
    return bool(may_be_stale) and any(message.content.has_reasoning for message in planned.window.messages)
