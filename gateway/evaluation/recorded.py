"""A recorded session as the requests that its client made, each with the snapshot of what was then sent."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from gateway.config.loader import Config
from gateway.core.identity import Identity
from gateway.sessions.request import ClientRequest, as_received, parse_request
from gateway.snapshots.detail import LayerRecord
from gateway.snapshots.snapshot import Snapshot, assembled
from gateway.store import tables
from gateway.store.queries import prompts_of
from gateway.store.rows import Row
from gateway.store.store import Store
from gateway.upstreams.paths import APIPath
from policies.candidates import Pin
from policies.dialects.known import DIALECTS
from policies.schema.policy import History
from policies.text.jsontext import Json, dumps
from policies.text.reasons import involves


class RecordedSession(Struct, frozen=True):
    identity: Identity
    struck: tuple[str, ...]
    model_calls: list[Row]
    _requests: list[Row]
    _messages: Mapping[str, tuple[str, Json]]
    _texts: Mapping[str, str]
    _prompts: Mapping[str, str]

    def snapshots(self) -> Iterator[Snapshot]:
        """Of the requests that were answered, oldest first."""
        for row in self._requests:
            raws, form = [], row["reply"]
            while form in self._messages:
                form, raw = self._messages[form]
                raws.append(raw)
            yield assembled(row, self._texts, self._prompts, raws[::-1])

    def call(self, snapshot: Snapshot, config: Config, headers: Mapping[str, str]) -> ClientRequest:
        """Headers are not stored. Those whose effect the snapshot shows are put back, under any that are given."""
        detail, who, state = snapshot.detail, self.identity, snapshot.dialect.state
        # The replies that it refers to by id are not recorded in a replay, so they are written out.
        refers = snapshot.continues_reply or bool(state and state.references(snapshot.thread))
        body = snapshot.whole if refers else snapshot.received or {}
        named = {"x-session-id": who.session, "x-user-id": who.user, "x-agent-id": who.agent}
        named |= routed_on(snapshot) | {
            "x-stainless-retry-count": str(int(involves(detail.history_rule, "retry", "late_retry")))
        }
        sent = as_received({name: value for name, value in named.items() if value}) | dict(headers)
        request = parse_request(dumps(body), sent, who.tenant, config, APIPath.of(snapshot.dialect))
        history: History | None = None
        if refers or involves(detail.history_rule, "client_marker", "history_header"):
            history = "client"
        elif detail.history == "gateway" and any(content.role == "assistant" for content in request.messages):
            history = "gateway"
        policy = chosen_policy(snapshot, config)
        return replace(request, identity=who, client_marker="", policy=policy, history=history, at=snapshot.row["at"])


def pins_in(snapshot: Snapshot) -> list[Pin]:
    items, blocks = snapshot.layers.get("pins", LayerRecord()).items, snapshot.blocks
    return [Pin(item.origin, blocks[item.block][slice(*item.span)].removeprefix("- ")) for item in items if item.span]


async def load_session(store: Store, session: Json) -> RecordedSession:
    """Snapshots are read first, so a session that is still growing has all that they refer to."""
    key, rows, snapshots = session["key"], store.database.rows, tables.snapshots
    ours = snapshots.c.session == key
    requests = await rows(select(snapshots).where(ours, snapshots.c.reply.is_not(None)).order_by(snapshots.c.seq))
    nodes = await rows(select(tables.messages).where(tables.messages.c.session == key))
    texts = {row.id: row.text for row in await rows(select(tables.texts).where(tables.texts.c.session == key))}
    prompts = await rows(select(tables.prompts).where(tables.prompts.c.id.in_(prompts_of(key))))
    calls = await rows(select(tables.model_calls).where(tables.model_calls.c.session == key))
    identity = Identity.of_row(session)
    state, _ = await store.session(identity)
    unpack = DIALECTS[state.dialect].messages.unpack
    return RecordedSession(
        identity,
        state.struck,
        [row._asdict() for row in calls if row.purpose in ("summary", "profile")],
        [row._asdict() for row in requests if row.detail in texts],
        {node.form: (node.parent, unpack(node.shell, texts.get(node.text, ""), texts)) for node in nodes},
        texts,
        {row.id: row.json for row in prompts},
    )


def chosen_policy(snapshot: Snapshot, config: Config) -> str | None:
    """The one that the request asked for by header, if this config would grant it."""
    name = snapshot.row["policy"]
    granted = config.settings.routing.allow_header and name in config.router.policies
    return name if involves(snapshot.detail.route, "policy_header") and granted else None


def routed_on(snapshot: Snapshot) -> dict[str, str]:
    """Of the values that made a route match, only headers have a hyphen in their name."""
    pairs = (value.partition(" = ")[::2] for value in snapshot.detail.matched)
    return {name: value for name, value in pairs if re.fullmatch(r"\w+(-\w+)+", name) and value != "(hidden)"}
