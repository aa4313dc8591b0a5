"""Two requests side by side: their figures, and the lines in which what the model was sent differs."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain, islice

from gateway.core.tasks import computed
from gateway.inspector.branches import with_abandoned
from gateway.inspector.lists import number_of
from gateway.inspector.passages import FIRST_PIECE, indented, settings_in, speaker, written_out
from gateway.snapshots.queries import find_snapshot, overview
from gateway.snapshots.snapshot import Snapshot, load_snapshot
from gateway.store.store import Store
from policies.text.jsontext import Json

LINES_A_PAGE = 300
_AROUND = 2
Line = tuple[str, str]
"""Who it is from, and its text."""


async def compared(store: Store, ids: tuple[str, str], page: int) -> Json:
    """The earlier request comes first."""
    rows = sorted([await find_snapshot(store.database, id) for id in ids], key=lambda row: row["seq"])
    first, second = [await load_snapshot(store, row) for row in rows]
    numbers = [await number_of(store.database, row["session"], row["seq"]) for row in rows]
    start = page * LINES_A_PAGE
    lines = await computed(
        lambda: list(islice(_differences([*_lines(first)], [*_lines(second)]), start, start + LINES_A_PAGE + 1)),
        long=True,
    )
    requests = [overview(row) | {"number": number} for row, number in zip(rows, numbers, strict=True)]
    return {
        "requests": await with_abandoned(store.database, requests),
        "lines": lines[:LINES_A_PAGE],
        "more": len(lines) > LINES_A_PAGE,
        "same": await computed(lambda: (first.sent, first.rounds) == (second.sent, second.rounds), long=True),
    }


def _lines(snapshot: Snapshot) -> Iterator[Line]:
    if (body := snapshot.sent) is None:
        return
    requests = snapshot.dialect.requests
    settings = settings_in(snapshot.dialect, requests.envelope(body))
    texts = [(name, indented(value)) for name, value in settings.items()]
    texts += [("tools", indented(tools))] if (tools := requests.options(body).tools) else []
    messages = map(snapshot.dialect.read, chain(*requests.split(body)))
    texts += [(speaker(one), written_out(one, hashed=True)) for one in messages]
    for n, done in enumerate(snapshot.rounds, 1):
        texts += [(f"recall {n}", f"→ {call['call']}\n{call['answer']}") for call in done["calls"]]
    for source, text in texts:
        for line in filter(str.strip, text.splitlines()):
            # A long paragraph is compared by sentences, so that a small change in it stands out.
            for sentence in re.split(r"(?<=[。！？])|(?<=[.!?] )", line) if len(line) > FIRST_PIECE else [line]:
                yield from ((source, sentence[n : n + FIRST_PIECE]) for n in range(0, len(sentence), FIRST_PIECE))


def _differences(was: list[Line], now: list[Line]) -> Iterator[Json]:
    def shown(change: str, lines: list[Line]) -> Iterator[Json]:
        return ({"change": change, "source": source, "text": text} for source, text in lines)

    for change, a, a_end, b, b_end in SequenceMatcher(None, was, now).get_opcodes():
        if change != "equal":
            yield from chain(shown("removed", was[a:a_end]), shown("added", now[b:b_end]))
        elif a_end - a <= 2 * _AROUND + 1:
            yield from shown("same", was[a:a_end])
        else:
            yield from shown("same", was[a : a + _AROUND])
            yield {"change": "skipped", "count": a_end - a - 2 * _AROUND}
            yield from shown("same", was[a_end - _AROUND : a_end])
