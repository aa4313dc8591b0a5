"""The figures of a period, by policy. Money is at today's prices, so a price that is set late still applies."""

import time
from collections import defaultdict
from collections.abc import Iterable

from gateway.background import computed
from gateway.config.loading import Config
from gateway.snapshots.listing import period_start
from gateway.stats import ledger
from gateway.stats.backlog import MINUTE, Key
from gateway.stats.billing import CACHE_SECONDS, SHORTEST_CACHED, priced
from gateway.stats.figures import figures, headline
from gateway.stats.ledger import DAY, HOUR
from gateway.stats.tally import Tally
from gateway.store.database import Database
from policies.jsontext import Json

ASSUMPTIONS = (
    "Saved is what the untouched history would have cost, with its own cache hits, less the input that was sent and "
    "the gateway's own calls. It takes the replies to be the same, and the history to fit the model. Where the "
    "upstream reports no usage or no cached tokens, they are estimated: a repeated prefix of "
    f"{SHORTEST_CACHED:,} tokens or more is cached for {CACHE_SECONDS // 60} minutes."
)
_MOST_POINTS = 90


async def report(database: Database, config: Config, since: str, *, series: bool = False) -> Json:
    """The period begins on a whole minute, hour or UTC day, by its length. `from` says when."""
    begins, now = period_start(since), time.time()
    span = MINUTE if now - begins < 3 * HOUR + MINUTE else HOUR if now - begins < 7 * DAY + MINUTE else DAY
    start = int(begins) // span * span
    found = await ledger.since(database, span, start)
    start = start or min((key.start for key in found), default=int(now) // span * span)
    step = span * (1 + int(now - start) // span // _MOST_POINTS)

    def put_together() -> Json:
        points = _points(found, config, start, step)
        totals = {policy: Tally.total(by_time.values()) for policy, by_time in points.items()}
        # Requests that were refused, or could not be stored, have no policy.
        unrouted = totals.pop("", Tally())
        busiest = sorted(totals, key=lambda policy: (-totals[policy]["outcome:ok"], policy))
        return {
            "from": start,
            "to": now,
            "step": step,
            "refused": int(sum(unrouted.family("refused").values())),
            "unrecorded": int(unrouted["unrecorded"]),
            "policies": [
                {"policy": name, **figures(totals[name])}
                | ({"series": _series(points[name].items())} if series else {})
                for name in busiest
            ],
            "assumptions": ASSUMPTIONS,
        }

    return await computed(put_together, long=True)


def _points(found: dict[Key, Tally], config: Config, start: int, step: int) -> dict[str, dict[int, Tally]]:
    points: defaultdict[str, dict[int, Tally]] = defaultdict(lambda: defaultdict(Tally))
    for (at, policy, model), tally in found.items():
        point, money = points[policy][at - (at - start) % step], priced(tally, model, config)
        point.add(tally)
        point.add(money | ({f"unpriced_model:{model}": 1} if money.get("unpriced") else {}))
    return points


def _series(points: Iterable[tuple[int, Tally]]) -> list[Json]:
    return [{"at": at, **headline(tally)} for at, tally in sorted(points, key=lambda point: point[0])]
