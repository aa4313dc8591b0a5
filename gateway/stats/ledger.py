"""Keeps the tallies. Any number of processes may count at once: each row of the log is counted by exactly one."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.config.providers import Providers
from gateway.core.tasks import computed
from gateway.stats.backlog import MINUTE, SETTLING_SECONDS, Batch, Key, Place, counted_up_to, next_batch
from gateway.stats.bills import priced
from gateway.stats.tally import Tally
from gateway.store.database import Database
from gateway.store.rows import encoded
from gateway.store.tables import model_calls, sessions, snapshots, tallied, tallies
from gateway.upstreams.catalogue import table
from gateway.upstreams.tariffs import tariffs
from policies.text.jsontext import loads

HOUR, DAY, ALL_TIME = 3600, 86400, 0
LONGEST_PERIOD = {MINUTE: 3 * HOUR, HOUR: 2 * DAY, 6 * HOUR: 14 * DAY}
"""That each span serves. Days serve any, and are kept for good."""
_KEPT_FOR = {span: 2 * period for span, period in LONGEST_PERIOD.items()}
_BRIEFLY = 0.5
OTHER_MODELS = "(other)"
MOST_UNLISTED_MODELS = 50
"""Clients choose models' names, and some upstreams answer to any."""


class Period(NamedTuple):
    start: int
    end: int
    span: int
    """Of the tallies that serve it."""


async def count_batch(database: Database, providers: Providers, unstored: Mapping[str, float]) -> bool:
    """Also adds `unstored`, counts of now that the log does not have. Returns whether there may be more to count."""
    place = await counted_up_to(database)
    batch = await next_batch(database, place, tariffs(providers), settling=SETTLING_SECONDS)
    if (batch.end != place or unstored) and not await _write(database, providers, place, batch, unstored):
        # The other process may have read the log earlier, and counted less of it.
        return batch.full or await count_batch(database, providers, {})
    return batch.full


async def count_now(database: Database, providers: Providers) -> None:
    """Counts all that is in the log now, so that deleting it loses no counts. It waits a moment for late rows."""
    newest = (select(func.coalesce(func.max(table.c.seq), 0)).scalar_subquery() for table in (snapshots, model_calls))
    end = Place(*(await database.rows(select(*newest)))[0])
    while (place := await counted_up_to(database)).snapshots < end.snapshots or place.model_calls < end.model_calls:
        batch = await next_batch(database, place, tariffs(providers), settling=_BRIEFLY)
        if batch.end != place:
            await _write(database, providers, place, batch, {})
        elif not batch.waiting:
            return
        else:
            await asyncio.sleep(_BRIEFLY / 10)


async def all_time(database: Database) -> dict[str, Tally]:
    """By policy. No count in it ever goes down, and its costs are at the prices of when they arose."""
    found = await database.rows(select(tallies).where(tallies.c.span == ALL_TIME))
    return {row.policy: Tally(loads(row.counts)) for row in found}


async def forget_tenant(database: Database, tenant: str) -> None:
    """Its counts stay in the totals, under no tenant. Call it once its sessions have gone."""
    async with database.writing() as connection:
        await connection.execute(select(tallied).with_for_update())
        moved: defaultdict[int, dict[Key, Tally]] = defaultdict(dict)
        for row in await connection.execute(tallies.delete().where(tallies.c.tenant == tenant).returning(tallies)):
            moved[row.span][Key(row.start, "", row.policy, row.model)] = Tally(loads(row.counts))
        await _add(database, connection, moved)


async def within(database: Database, providers: Providers, period: Period, *, whole_days: bool) -> dict[Key, Tally]:
    """The period's tallies, with what has not been counted yet. It writes nothing.

    With `whole_days`, those after the first midnight are each a day's, which leaves far fewer to add up.
    """
    start, end, span = period
    wanted = (tallies.c.span == span) & (tallies.c.start >= start)
    if whole_days:
        midnight = -(-start // DAY) * DAY
        wanted = (wanted & (tallies.c.start < midnight)) | ((tallies.c.span == DAY) & (tallies.c.start >= midnight))
    wanted &= tallies.c.start < end
    # In one statement, so that the place and the tallies agree.
    rows = await database.rows(select(tallied, tallies).select_from(tallied).outerjoin(tallies, wanted))

    def parsed() -> defaultdict[Key, Tally]:
        held = {Key(r.start, r.tenant, r.policy, r.model): Tally(loads(r.counts)) for r in rows if r.counts}
        return defaultdict(Tally, held)

    found, batch = await computed(parsed, long=True), Batch({}, Place(*rows[0][:2]), True)
    while batch.full:
        batch = await next_batch(database, batch.end, tariffs(providers), settling=0)
        for key, tally in batch.minutes.items():
            if start <= key.start < end:
                found[key._replace(start=key.start // span * span)].add(tally)
    return found


async def _write(
    database: Database, providers: Providers, place: Place, batch: Batch, unstored: Mapping[str, float]
) -> bool:
    """Returns False if the batch is out of date. Then only `unstored` is added.

    It is so if another process has counted from `place` meanwhile, or if a session has gone, as its tenant may have.
    """
    now = int(time.time())
    own = {Key(now // MINUTE * MINUTE, "", "", ""): Tally(unstored)} if unstored else {}
    today = select(tallies.c.model).where(tallies.c.span == DAY, tallies.c.start > now - DAY).distinct()
    known = {row.model for row in await database.rows(today)}
    parts = [*batch.minutes.items(), *own.items()]
    added = await computed(lambda: _by_span(parts, providers, known, now), long=len(parts) > 20)

    async with database.writing() as connection:
        # The lock on this row puts every writer of tallies in line.
        is_first = Place(*(await connection.execute(select(tallied).with_for_update())).one()) == place
        remaining = await connection.scalar(select(func.count()).where(sessions.c.key.in_(batch.sessions)))
        if is_current := is_first and remaining == len(batch.sessions):
            await connection.execute(tallied.update().values(batch.end._asdict()))
        else:
            added = _by_span(list(own.items()), providers, known, now)
        await _add(database, connection, added)
        for span, seconds in _KEPT_FOR.items():
            await connection.execute(tallies.delete().where(tallies.c.span == span, tallies.c.start < now - seconds))
    return is_current


async def _add(database: Database, connection: AsyncConnection, added: dict[int, dict[Key, Tally]]) -> None:
    """The caller holds the lock on `tallied`."""
    for span, changed in added.items():
        starts, tenants = {key.start for key in changed}, {key.tenant for key in changed}
        held = select(tallies).where(tallies.c.span == span, tallies.c.start.in_(starts), tallies.c.tenant.in_(tenants))
        for row in await connection.execute(held):
            if (key := Key(row.start, row.tenant, row.policy, row.model)) in changed:
                changed[key].add(loads(row.counts))
        rows = [{"span": span, **key._asdict(), "counts": encoded(dict(tally))} for key, tally in changed.items()]
        await connection.execute(database.upsert(tallies), rows)


def _by_span(
    parts: list[tuple[Key, Tally]], providers: Providers, known: set[str], now: int
) -> dict[int, dict[Key, Tally]]:
    added: defaultdict[int, dict[Key, Tally]] = defaultdict(lambda: defaultdict(Tally))
    unlisted, prices = {model for model in known if not _is_listed(model, providers)}, tariffs(providers)
    for (start, tenant, policy, model), tally in parts:
        lifetime, costs = added[ALL_TIME][Key(0, "", policy, "")], priced(tally, prices(model))
        lifetime.add(tally)
        lifetime.add(costs)
        if not _is_listed(model, providers) and len(unlisted) < MOST_UNLISTED_MODELS:
            unlisted.add(model)
        name = model if model in unlisted or _is_listed(model, providers) else OTHER_MODELS
        for span in (*_KEPT_FOR, DAY):
            if span == DAY or start >= now - _KEPT_FOR[span]:
                added[span][Key(start // span * span, tenant, policy, name)].add(tally)
        # For the view `cost_log`, since SQL cannot read the config's prices.
        added[DAY][Key(start // DAY * DAY, tenant, policy, name)].add({f"then:{cost}": n for cost, n in costs.items()})
    return added


def _is_listed(model: str, providers: Providers) -> bool:
    return not model or model in providers.models or model in table()
