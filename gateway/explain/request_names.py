"""Names a session's requests so that no two read alike: by their turn, or by their place where turns repeat."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from gateway.explain.traces import Stored, Traces
from policies.text.reasons import Reason, because

_MOST_RANGES = 8


class Names:
    def __init__(self, traces: Traces) -> None:
        requests = [request for request, _ in traces.requests]
        turns = [request.turn for request in requests if "side_request" not in request.flags]
        self.by_turn = len(set(turns)) == len(turns)
        self.noun = "turn" if self.by_turn else "request"
        self._places = {request.id: n for n, request in enumerate(requests, 1)}

    def number(self, request: Stored) -> int:
        return int(request.turn) if self.by_turn else self._places[request.id]

    def one(self, request: Stored) -> Reason:
        return because(self.noun, self.number(request))

    def some(self, requests: Iterable[Stored]) -> Reason:
        numbers = sorted(set(map(self.number, requests)))
        return because(self.noun + "s" * (len(numbers) > 1), _ranges(numbers))


def _ranges(numbers: Sequence[int]) -> str:
    groups = [[n for _, n in group] for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    written = [f"{group[0]}-{group[-1]}" if len(group) > 1 else str(group[0]) for group in groups]
    if len(written) > _MOST_RANGES:
        written[_MOST_RANGES // 2 : -_MOST_RANGES // 2] = ["…"]
    return ", ".join(written)
