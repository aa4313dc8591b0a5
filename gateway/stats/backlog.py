"""Reads the part of the log that is not yet in the tallies, a batch at a time, and counts each row."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, case, select

from gateway.snapshots.queries import is_switch
from gateway.stats.bills import bills, in_tier, lifetime_in
from gateway.stats.tally import Tally
from gateway.store.database import Database
from gateway.store.queries import moved_chat_on
from gateway.store.rows import Row
from gateway.store.tables import model_calls, sessions, snapshots, tallied
from gateway.upstreams.tariffs import Tariff, Tariffs
from policies.text.jsontext import loads

MINUTE = 60
SETTLING_SECONDS = 10
_BATCH = 500
_AT_A_STRETCH = 16
"""About a millisecond's work. A thread would cost twice as much, in taking turns with the event loop."""

_LONGEST_NAME = 200
_COMPARED = ("at", "policy", "flags", "model", "turn", "system", "tools", "tokens_history")
_BEFORE = {name: f"before_{name}" for name in _COMPARED}
_COUNTED = (
    *(*_COMPARED, "seq", "session", "outcome", "stream", "gateway_ms", "upstream_ms", "first_token_ms"),
    *("tokens_sent", "sources", "prompt_tokens", "cached_tokens", "cache_write_tokens"),
    *("tokens_reusable", "tokens_stored", "history_reusable", "completion_tokens"),
)


class Place(NamedTuple):
    snapshots: int
    model_calls: int


class Key(NamedTuple):
    start: int
    tenant: str
    policy: str
    model: str


class Batch(Struct, frozen=True):
    minutes: dict[Key, Tally]
    end: Place
    full: bool
    """There may be more."""
    waiting: bool = False
    """It stopped at a row that has not settled."""
    sessions: frozenset[str] = frozenset()
    """Those from which it has its tenants."""


async def counted_up_to(database: Database) -> Place:
    return Place(*(await database.rows(select(tallied)))[0])


async def next_batch(
    database: Database, after: Place, tariffs: Tariffs, *, settling: float, only: Container[str] | None = None
) -> Batch:
    """It stops at a row under `settling` seconds old that may yet be changed, or have one committed before it.

    `only` has the keys of the sessions to count.
    """
    calls_query = select(model_calls, _tenant(model_calls.c.session)).where(model_calls.c.seq > after.model_calls)
    requests = _as_dicts(await database.rows(_requests(after.snapshots)))
    calls = _as_dicts(await database.rows(calls_query.order_by(model_calls.c.seq).limit(_BATCH)))
    found = len(requests) + len(calls)
    requests = _settled(requests, after.snapshots, settling, lambda row: row["gateway_ms"] + row["upstream_ms"])
    calls = _settled(calls, after.model_calls, settling, lambda row: row["ms"])
    end = Place(*(rows[-1]["seq"] if rows else seq for rows, seq in zip((requests, calls), after, strict=True)))
    full = _BATCH in (len(requests), len(calls))
    waiting = found > len(requests) + len(calls)
    if only is not None:
        requests, calls = ([row for row in rows if row["session"] in only] for rows in (requests, calls))
    minutes: defaultdict[Key, Tally] = defaultdict(Tally)
    # Not every refusal is stored, so the process that makes one counts it.
    for n, row in enumerate((row for row in requests if row["outcome"] != "refused"), 1):
        before = {name: row[column] for name, column in _BEFORE.items()} if row["before_at"] is not None else None
        key = _key(row, billed=row["outcome"] in ("ok", "rejected"))
        count_request(minutes[key], row, before, tariffs(row["model"]))
        if n % _AT_A_STRETCH == 0:
            await asyncio.sleep(0)
    for row in calls:
        count_call(minutes[_key(row, billed=row["prompt_tokens"] > 0)], row, tariffs(row["model"]))
    return Batch(minutes, end, full, waiting, frozenset(row["session"] for row in requests + calls if row["tenant"]))


def _tenant(session: ColumnElement[str]) -> ColumnElement[str]:
    return select(sessions.c.tenant).where(sessions.c.key == session).scalar_subquery().label("tenant")


def _requests(after: int) -> Select[*tuple[Any, ...]]:
    """Each with the answered request before it in its session, if it is one itself."""
    earlier, before = snapshots.alias("earlier"), snapshots.alias("before")
    previous = (
        select(earlier.c.seq)
        .where(earlier.c.session == snapshots.c.session, earlier.c.seq < snapshots.c.seq, moved_chat_on(earlier))
        .order_by(earlier.c.seq.desc())
        .limit(1)
        .scalar_subquery()
    )
    batch = (
        select(*snapshots.c[_COUNTED], case((moved_chat_on(), previous)).label("previous"))
        .where(snapshots.c.seq > after)
        .order_by(snapshots.c.seq)
        .limit(_BATCH)
        .subquery()
    )
    compared = (before.c[name].label(column) for name, column in _BEFORE.items())
    query = select(batch, _tenant(batch.c.session), *compared).select_from(batch)
    return query.outerjoin(before, before.c.seq == batch.c.previous).order_by(batch.c.seq)


def _as_dicts(rows: Sequence[Any]) -> list[Row]:
    """Several times as quick as each row's own `_asdict`."""
    names = rows[0]._fields if rows else ()
    return [dict(zip(names, row, strict=True)) for row in rows]


def _settled(rows: list[Row], last: int, seconds: float, took_ms: Callable[[Row], float]) -> list[Row]:
    """Replicas commit out of order, and a stream's usage is written just after its turn."""
    now = time.time()
    for n, row in enumerate(rows):
        in_doubt = row["seq"] != last + 1 or (row.get("stream") and row["prompt_tokens"] is None)
        if in_doubt and abs(now - row["at"] - took_ms(row) / 1000) < seconds:
            return rows[:n]
        last = row["seq"]
    return rows


def _key(row: Row, *, billed: bool) -> Key:
    """A model's name is kept only to price it by."""
    model = row["model"][:_LONGEST_NAME] if billed else ""
    return Key(int(row["at"]) // MINUTE * MINUTE, row["tenant"] or "", row["policy"], model)


LARGE_SYSTEM_PROMPT = 2000
SIZES = ((1000, "0-1k"), (4000, "1k-4k"), (16_000, "4k-16k"), (64_000, "16k-64k"), (2**63, "64k+"))
"""Bands of input size, each under the most tokens that it takes."""


def count_request(tally: Tally, row: Row, before: Row | None, tariff: Tariff) -> None:
    """Tokens count only for answered requests, so a request that was tried twice counts once."""
    tally[f"outcome:{row['outcome']}"] += 1
    flags = set(row["flags"].split())
    if row["outcome"] != "ok":
        _count_unanswered(tally, row, flags, tariff)
        return
    sources, sent = loads(row["sources"]), row["tokens_sent"]
    tally.observe("context", sent)
    tally["history"] += row["tokens_history"]
    for source, tokens in sources.items():
        tally[f"source:{source}"] += tokens
    for flag in flags:
        tally[f"flag:{flag}"] += 1
    if "summary" in sources:
        tally.observe("summary", sources["summary"])
    if row["first_token_ms"] is not None:
        size = next(name for most, name in SIZES if sent <= most)
        tally.observe(f"first_token/{size}/{'streamed' if row['stream'] else 'whole'}", row["first_token_ms"])
    if "side_request" not in flags:
        tally["turns"] += before is None or before["turn"] != row["turn"] or "repeated" in flags
    if sources.get("system", 0) > LARGE_SYSTEM_PROMPT:
        tally.add({"large_system": 1, "large_system_tokens": sources["system"]})
    tally["switches"] += is_switch(row, before)
    if before:
        tally.add({"continued": 1, "new_system": int(before["system"] != row["system"])})

    lifetime = lifetime_in(row)
    ours, theirs = bills(row, before, tariff.under(lifetime).cache)
    tally.add(ours.counts("sent", tariff.tier(ours.tokens), lifetime))
    tally.add(theirs.counts("untouched", tariff.tier(theirs.tokens), lifetime))
    if row["prompt_tokens"]:
        tally.add({"usage:requests": 1, "usage:estimated": sent, "usage:reported": ours.tokens})
    if row["cached_tokens"] is not None:
        tally.add({"cache:requests": 1, "cache:tokens": ours.tokens, "cache:hits": ours.cached})


def _count_unanswered(tally: Tally, row: Row, flags: set[str], tariff: Tariff) -> None:
    if "over_budget" in flags:
        tally["flag:over_budget"] += 1
    if row["outcome"] == "rejected":
        # The provider billed this reply, and it was the gateway that threw it away.
        _bill_as_own(tally, row | {"prompt_tokens": row["prompt_tokens"] or row["tokens_sent"]}, tariff)
    elif "retried" in flags:
        tally["retried"] += 1


def count_call(tally: Tally, row: Row, tariff: Tariff) -> None:
    tally[f"{'failed_calls' if row['error'] else 'good_calls'}:{row['purpose']}"] += 1
    if row["prompt_tokens"]:
        tally[f"call_tokens:{row['purpose']}"] += row["prompt_tokens"] + row["completion_tokens"]
        _bill_as_own(tally, row, tariff)


def _bill_as_own(tally: Tally, row: Row, tariff: Tariff) -> None:
    cached = min(row["cached_tokens"] or 0, row["prompt_tokens"])
    tokens = {
        "own:fresh": row["prompt_tokens"] - cached,
        "own:cached": cached,
        "own:output": row["completion_tokens"] or 0,
    }
    tally.add({"own_calls_billed": 1, **in_tier(tokens, tariff.tier(row["prompt_tokens"]))})
