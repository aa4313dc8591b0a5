"""The figures of one gateway's requests, in a store that others may be writing to."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from gateway.config.providers import Providers
from gateway.stats.backlog import Batch, Place, next_batch
from gateway.stats.bills import price_notes, priced
from gateway.stats.figures import figures
from gateway.stats.tally import Tally
from gateway.store.database import Database
from gateway.store.tables import model_calls, snapshots
from gateway.upstreams.tariffs import Tariff, tariffs
from policies.text.jsontext import Json


async def end_of_log(database: Database) -> Place:
    ends = (select(func.coalesce(func.max(table.c.seq), 0)).scalar_subquery() for table in (snapshots, model_calls))
    return Place(*(await database.rows(select(*ends)))[0])


async def receipt(database: Database, start: Place, ids: Collection[str], upstreams: Sequence[Providers]) -> Json:
    """Of the sessions that have snapshots among `ids`, from `start` on. A price may depend on the upstream."""
    written = await database.rows(select(snapshots.c.id, snapshots.c.session).where(snapshots.c.seq > start.snapshots))
    sessions = {row.session for row in written if row.id in ids}
    lists = [tariffs(providers) for providers in upstreams]

    def tariff(model: str) -> Tariff:
        return max((listed(model) for listed in lists), key=lambda found: bool(found.tiers))

    total, batch = Tally(), Batch({}, start, bool(sessions))
    while batch.full:
        batch = await next_batch(database, batch.end, tariff, settling=0, only=sessions)
        for key, tally in batch.minutes.items():
            total.add(tally)
            total.add(priced(tally, tariff(key.model)) | price_notes(tally, key.model, tariff(key.model)))
    return figures(total)
