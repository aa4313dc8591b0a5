"""Makes one reply of several, leaving out the calls of a tool that the gateway answers itself.

The first call of a round decides. If it is the gateway's, the rest of the round is hidden and the model is asked again.
If it is the client's, the round is the last. Reasoning waits until it is known what follows it, since providers refuse
reasoning that comes back without its call.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Any, Literal

from policies.dialects.events import EventStream, named_event
from policies.dialects.fields import parsed
from policies.text.jsontext import Json, dumps

Kind = Literal["reasoning", "output", "call"]
OPENING = "opening"
"""The key of the events that announce a reply."""


class Splicer(ABC):
    def __init__(self, tool: str) -> None:
        self.tool, self.spent, self.usage, self.has_begun = tool, dict[str, Any](), dict[str, Any](), False
        self._places: dict[Hashable, int] = {}
        self._round, self._written = 0, list[bytes]()
        self.begin_round(is_last=False)

    def begin_round(self, *, is_last: bool) -> None:
        self.spent, self.usage, self._round = added(self.spent, self.usage), {}, self._round + 1
        self.asks = False
        """The model has called the gateway's tool, and waits for the answer."""
        self.calls_client, self._is_last, self._events = False, is_last, EventStream()
        self._fates: dict[Hashable, Literal["waiting", "shown", "hidden"]] = {
            OPENING: "hidden" if self.has_begun else "waiting"
        }
        self._held: list[tuple[Json, Hashable]] = []

    def feed(self, chunk: bytes) -> bytes:
        """What the client is to get for a piece of the round's stream."""
        for data in self._events.data_in(chunk):
            if data == b"[DONE]":
                self.release()
                self._written += [] if self.asks else [b"data: [DONE]\n\n"]
            elif (event := self._events.event_of(data)).get("error") or event.get("type") == "error":
                self.asks = False
                self._written.append(self.encoded(event))
            elif event:
                self.take(event)
        written, self._written = b"".join(self._written), []
        return written

    def whole(self, body: bytes) -> bytes:
        """What the client is to get for a round that is not streamed, unless the model `asks`."""
        reply = parsed(body)
        return body if not reply or (shown := self.without_own_calls(reply)) == reply else dumps(shown)

    @abstractmethod
    def take(self, event: Json) -> None:
        """Calls `begin` for each new part of the reply, and `put` for each event."""

    @abstractmethod
    def without_own_calls(self, reply: Json) -> Json: ...

    @abstractmethod
    def renumbered(self, event: Json, key: Hashable) -> Json:
        """The event as part of the one reply that the client sees."""

    @abstractmethod
    def reduced(self, step: list[Json], arguments: Iterator[str | None]) -> list[Json]:
        """The step with these arguments for its calls in turn, and without the calls that get None.

        Signatures and signed reasoning stay, since the provider refuses the calls without them. Other reasoning goes.
        """

    def encoded(self, event: Json) -> bytes:
        return named_event(event)

    def begin(self, key: Hashable, kind: Kind, name: Any = None) -> None:
        if key in self._fates:
            return
        if self.asks or (kind == "call" and name == self.tool):
            self.asks = self.asks or not (self.calls_client or self._is_last)
            waiting = (other for other, fate in self._fates.items() if fate == "waiting" and other != OPENING)
            self._fates |= dict.fromkeys([*waiting, key], "hidden")
        elif kind == "reasoning":
            self._fates[key] = "waiting"
        else:
            self._fates[key], self.calls_client = "shown", self.calls_client or kind == "call"
            self.release()

    def is_shown(self, key: Hashable) -> bool:
        return self._fates.get(key) != "hidden"

    def put(self, event: Json, key: Hashable = None) -> None:
        """An event with no key is about the reply as a whole."""
        if self._fates.get(key) == "waiting":
            self._held.append((event, key))
        elif self.is_shown(key) and not (key is None and self.asks):
            self.has_begun = True
            self._written.append(self.encoded(self.renumbered(event, key)))

    def release(self) -> None:
        if not self.asks:
            self._fates = {key: "shown" if fate == "waiting" else fate for key, fate in self._fates.items()}
            held, self._held = self._held, []
            for event, key in held:
                self.put(event, key)

    def place(self, key: Hashable) -> int:
        """The number that the client knows a part by."""
        return self._places.setdefault((self._round, key), len(self._places))

    def with_usage(self, holder: Json) -> Json:
        """With the usage of all the rounds so far, if it has this round's."""
        if not isinstance(usage := holder.get("usage"), dict):
            return holder
        self.usage |= {name: value for name, value in usage.items() if value is not None}
        return holder | {"usage": added(self.spent, self.usage)} if self.spent else holder


def added(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {name: added(earlier.get(name), value) for name, value in later.items()}
    if type(earlier) in (int, float) and type(later) in (int, float):
        return earlier + later
    return earlier if later is None else later
