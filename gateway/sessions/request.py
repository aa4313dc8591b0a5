"""Reads a request, refusing quickly and by name whatever the gateway cannot work with."""

import time
from collections.abc import Mapping
from typing import cast, get_args

from msgspec import Struct, field
from msgspec.structs import replace
from starlette.requests import Request

from gateway.config.loader import Config
from gateway.config.validation import unknown
from gateway.core.api_errors import APIError, bad_request
from gateway.core.bodies import decoded_body, json_object, read_body, too_large
from gateway.core.credentials import CREDENTIAL_HEADERS
from gateway.core.identity import Identity
from gateway.core.session_ids import (
    CLIENT_SESSION_HEADERS,
    ID_HEADERS,
    as_id,
    header_id,
    identity_of,
    is_sub_agent,
    is_temporary,
    parent_ids,
    session_among,
)
from gateway.core.tasks import computed
from gateway.store.state import Tip
from gateway.upstreams.paths import APIPath
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import target_for
from policies.dialects.base import RequestOptions
from policies.dialects.data_controls import DataControls
from policies.dialects.dialect import Contents, Dialect
from policies.dialects.known import CHAT
from policies.dialects.media import is_image, size
from policies.schema.policy import History, Policy
from policies.text.jsontext import Json, digest, dumps, with_fields
from policies.text.reasons import Explanation
from policies.thread.messages import chain

MOST_MESSAGES = 100_000
_IMAGES_SHRINK = 2
"""Compression does not halve images, so a body that grows by more than this is mostly something else."""
_SINGLE_VALUED = frozenset({*CREDENTIAL_HEADERS, *ID_HEADERS, "x-context-policy", "x-context-history", "content-type"})


class Previous(Struct, frozen=True):
    owner: Identity
    tip: Tip
    system: list[Json]
    fields: Json
    """The request inherits `system` and `fields` from the earlier one, without repeating them."""


class ClientRequest(Struct, frozen=True):
    """One request to a model, as the client made it."""

    config: Config
    headers: Mapping[str, str]
    data: bytes
    path: APIPath
    body: Json
    options: RequestOptions
    system: list[Json]
    messages: Contents
    """Those after the system prompt."""
    identity: Identity
    client_marker: str
    """The header or body field, if any, that marks a client that keeps its own history."""
    policy: str | None
    history: History | None
    previous: Previous | None = None
    """The recorded reply that it continues."""
    held_by: str | None = None
    """If it refers to what a provider remembers, names the provider that does. Empty if none can be counted on."""
    unresolved: Contents | None = None
    """The messages as they came, if references in them have been resolved."""
    unmanaged: Explanation = ""
    """Why it is to be forwarded as it is."""
    at: float = field(default_factory=time.time)
    started: float = field(default_factory=time.perf_counter)

    __repr__ = object.__repr__  # The headers hold an API key, which must not reach a log.

    @property
    def dialect(self) -> Dialect:
        return self.path.dialect

    @property
    def model(self) -> str:
        return self.path.deployment or self.options.model

    @property
    def owners(self) -> list[Identity]:
        """The users and the other sessions whose text its session holds. Deleting one of them deletes it too."""
        who = self.identity
        found = [Identity(who.tenant, who.user, id) for id in parent_ids(self.headers) if id != who.session]
        if who.body_user and not who.user:
            found.append(Identity(who.tenant, who.body_user))
        if self.previous and self.previous.owner.key != who.key:
            source = self.previous.owner
            found.append(Identity(who.tenant, source.user, source.session) if source.session else source)
        return found

    @property
    def is_remembered(self) -> bool:
        """Whether what is said in it may reach the user's other chats."""
        named = map(self.headers.get, ("x-session-id", *CLIENT_SESSION_HEADERS))
        ids = (*named, *self.dialect.requests.ids(self.body)[1].values())
        return not (self.unmanaged or is_temporary(ids) or is_sub_agent(self.headers, self.identity))

    @property
    def is_retry(self) -> bool:
        """Whether the headers suggest a retry. It is one only if its fingerprint matches the last request's too."""
        return "idempotency-key" in self.headers or self.headers.get("x-stainless-retry-count", "0").strip("0 ") != ""

    @property
    def fingerprint(self) -> str:
        return digest(self.data, self.headers.get("idempotency-key", ""))

    def requester(self, policy: Policy) -> Requester:
        """For the calls that the gateway makes on this request's behalf."""
        target = target_for(self.config.settings, policy.request.model or self.model)
        controls = DataControls.of(self.dialect, with_fields(self.body, policy.request.extra))
        return Requester(self.identity.tenant, self.headers, target, self.path, controls)

    def reuse(self, known: list[Json]) -> None:
        """Replaces its first messages with equal ones."""
        raws, listed = self.messages.raws, self.body.get(self.dialect.requests.MESSAGES)
        if isinstance(listed, list) and self.unresolved is None:
            lead = len(listed) - len(raws)
            listed[lead : lead + len(known)] = known
        raws[: len(known)] = known

    def in_full(self) -> bytes:
        """All that the caller wrote, for telling what an upstream says from what it quotes."""
        return b" ".join([dumps(self.body), dumps([*self.headers.values(), self.path.prefix, self.path.query])])


def headers_of(request: Request) -> dict[str, str]:
    """A header that is repeated is joined into a list, which HTTP takes to mean the same."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in request.scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        if (earlier := headers.setdefault(name, value)) != value:
            if name in _SINGLE_VALUED:
                raise bad_request(f"The {name} header is given twice, with different values.")
            headers[name] = f"{earlier}, {value}"
    return headers


def as_received(headers: Mapping[str, str]) -> dict[str, str]:
    """What `headers_of` would give for a request that sent these in UTF-8."""
    return {name: value.encode().decode("latin-1") for name, value in headers.items()}


async def read_request(
    request: Request, headers: dict[str, str], tenant: str, config: Config, path: APIPath
) -> ClientRequest:
    """Raises `APIError` or `InvalidRequest`."""
    server = config.settings.server
    data = await read_body(request, server.largest_conversation, server.upload_timeout)
    most = max(server.max_body, min(_IMAGES_SHRINK * len(data), server.largest_conversation))
    data = await decoded_body(data, headers, most)
    if len(data) <= server.max_body:
        return parse_request(data, headers, tenant, config, path)

    def with_many_images() -> ClientRequest:
        parsed = parse_request(data, headers, tenant, config, path)
        images = sum(size(part) for content in parsed.messages for part in content.media if is_image(part))
        if len(data) - images > server.max_body:
            raise too_large(server.max_body, "The body without its images")
        return parsed

    return await computed(with_many_images, long=True)


def parse_request(data: bytes, headers: dict[str, str], tenant: str, config: Config, path: APIPath) -> ClientRequest:
    """Raises `APIError` or `InvalidRequest`."""
    started, dialect, requests = time.perf_counter(), path.dialect, path.dialect.requests
    identity, marker = identity_of(tenant, headers, config.settings.server.session_headers)
    identity = in_dialect(identity, dialect)
    policy, history = _chosen_policy(headers, config), _chosen_history(headers)
    body = json_object(data)
    requests.check(body)
    system, raws = requests.split(body)
    if len(system) + len(raws) > MOST_MESSAGES:
        problem = f"A request may hold at most {MOST_MESSAGES:,} messages."
        raise APIError(413, "too_many_messages", problem, requests.MESSAGES)
    listed = listed if isinstance(listed := body.get(requests.MESSAGES), list) else raws
    Contents(dialect, listed[: (lead := len(listed) - len(raws)) + 1]).check()
    messages = Contents(dialect, raws, lead)
    user, session_ids = requests.ids(body)
    if not identity.user:
        identity = replace(identity, body_user=as_id(user))
    if not identity.session:
        session, named_by = session_among(session_ids)
        identity, marker = in_dialect(replace(identity, session=session), dialect), named_by or marker
        if not session:
            name = chain("", "", messages[0])[0] if messages else ""
            identity = replace(identity, opening=name, user=identity.user or identity.body_user)
    headers["content-type"] = "application/json"
    return ClientRequest(
        config=config,
        headers=headers,
        data=data,
        path=path,
        body=body,
        options=requests.options(body),
        system=system,
        messages=messages,
        identity=identity,
        client_marker=marker,
        policy=policy,
        history=history,
        started=started,
    )


def in_dialect(identity: Identity, dialect: Dialect) -> Identity:
    """A session has a thread of its own in each API, since the messages of one cannot be sent in another."""
    return replace(identity, opening=dialect.name) if identity.session and dialect is not CHAT else identity


def _chosen_policy(headers: Mapping[str, str], config: Config) -> str | None:
    if not (name := header_id(headers, "x-context-policy")):
        return None
    if not config.settings.routing.allow_header:
        raise bad_request("This gateway does not take X-Context-Policy (routing.allow_header is false). Leave it out.")
    if name not in config.router.policies:
        raise APIError(400, "unknown_policy", f"X-Context-Policy: {unknown('policy', name, config.router.policies)}")
    return name


def _chosen_history(headers: Mapping[str, str]) -> History | None:
    value = header_id(headers, "x-context-history").lower()
    if value and value not in get_args(History):
        raise bad_request(f"X-Context-History: {unknown('value', value, get_args(History))}")
    return cast(History, value) or None
