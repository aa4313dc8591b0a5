"""The turns of recorded sessions, or of a file, each with the limits that its request set on where its text may go."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gateway.evaluation.chats import Caller, Chat
from gateway.evaluation.recorded import load_session, pins_in
from gateway.evaluation.replay import Replayed, requests_of_chat, requests_of_session
from gateway.evaluation.sandbox import Bench, Sandbox
from gateway.pipeline.attempt import Attempt
from gateway.sessions.request import ClientRequest
from gateway.snapshots.queries import SessionFilter, recent_sessions
from gateway.upstreams.requester import Requester
from gateway.upstreams.target import target_for
from policies.dialects.data_controls import DataControls
from policies.dialects.dialect import Content
from policies.dialects.repeating import for_one_answer
from policies.text.jsontext import Json, digest, dumps


class Turn(Struct, frozen=True):
    """One request that a model answered, whether to a user's message or to a tool's result."""

    key: str
    """The same in every run."""
    name: str
    """Its snapshot's id, or its place in a file."""
    call: ClientRequest
    requester: Requester
    """As the request was sent at the time."""
    replayed: Replayed

    @property
    def model(self) -> str:
        """The one that answered it."""
        return self.requester.target.model if self.requester.target else ""

    @property
    def history(self) -> list[Content]:
        """All that had been said, with nothing cut."""
        snapshot, dialect = self.replayed.snapshot, self.call.dialect
        system, messages = dialect.requests.split(snapshot.whole if snapshot else self.call.body)
        return [dialect.read(raw) for raw in (*system, *messages)]

    async def plan(self, sandbox: Sandbox) -> Attempt:
        snapshot = self.replayed.snapshot
        return await sandbox.plan(self.call, pins_in(snapshot) if snapshot else ())

    async def end(self, sandbox: Sandbox, attempt: Attempt) -> None:
        """The conversation goes on from the recorded reply, whatever the model says now."""
        if self.replayed.reply:
            await sandbox.answer(attempt, self.replayed.reply)


class Traffic(Struct, frozen=True):
    """A file's `chats`, or else the newest `limit` sessions of those that `which` selects."""

    caller: Callable[[str | None], Caller]
    """Given a session's API, which decides how a key is sent."""
    chats: Sequence[Chat]
    which: SessionFilter
    limit: int

    @property
    def key(self) -> str:
        caller, chats = self.caller(None), [(chat.place, chat.messages, chat.fields) for chat in self.chats]
        return digest(dumps([chats, self.which, self.limit, caller.config.store, caller.model, caller.dialect.name]))

    async def conversations(self, bench: Bench) -> list[str]:
        if self.chats:
            return [chat.place for chat in self.chats]
        return [row["key"] for row in await recent_sessions(bench.store.database, self.which, self.limit)][::-1]

    async def begin(self, bench: Bench, conversation: str, sandboxes: Sequence[Sandbox]) -> Iterator[Turn]:
        """Readies the sandboxes for the conversation's turns. A session that has been deleted has none."""
        requests, struck = iter(list[Replayed]()), tuple[str, ...]()
        if chat := next((chat for chat in self.chats if chat.place == conversation), None):
            requests = requests_of_chat(chat, self.caller(None))
        elif rows := await recent_sessions(bench.store.database, SessionFilter(conversation), 1):
            session = await load_session(bench.store, rows[0])
            requests = requests_of_session(bench, session, self.caller(rows[0]["api"]).headers)
            struck = session.struck
        for sandbox in sandboxes:
            sandbox.begin(struck)
        return (_turn(request, f"{conversation} request {n}") for n, request in enumerate(requests, 1))


def _turn(replayed: Replayed, place: str) -> Turn:
    call, snapshot = replayed.call, replayed.snapshot
    settings, dialect = call.config.settings, call.dialect
    # The policy of the time may have added data controls to those of the client.
    sent: Json = call.body | ((snapshot.sent or {}) if snapshot else {})
    target = target_for(settings, snapshot.row["model"] if snapshot else call.model)
    requester = Requester(call.identity.tenant, call.headers, target, call.path, DataControls.of(dialect, sent))
    body = for_one_answer(dialect, requester.with_controls(call.body, target_for(settings, call.model), dialect))
    if body != call.body:
        call = replace(call, body=body, data=dumps(body), options=dialect.requests.options(body))
    if snapshot:
        return Turn(snapshot.row["id"], snapshot.row["id"], call, requester, replayed)
    return Turn(digest(place, call.data), place, call, requester, replayed)
