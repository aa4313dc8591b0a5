"""The figures of a period, by policy. Money is at today's prices, so a price that is set late still applies."""

import time
from collections import defaultdict
from collections.abc import Iterable

from gateway.config.providers import Providers
from gateway.core.tasks import computed
from gateway.snapshots.queries import period_start
from gateway.stats import ledger
from gateway.stats.backlog import MINUTE, Key
from gateway.stats.bills import price_notes, priced
from gateway.stats.figures import figures, headline
from gateway.stats.ledger import DAY, LONGEST_PERIOD
from gateway.stats.tally import Tally
from gateway.store.database import Database
from gateway.upstreams.tariffs import tariffs
from policies.text.jsontext import Json

ASSUMPTIONS = (
    "Saved is what the untouched history would have cost, with its own cache hits, less the input that was sent and "
    "the gateway's own calls. It takes the replies to be the same, and the history to fit the model. Where the "
    "upstream reports no usage or no cached tokens, they are estimated: a repeated prefix is cached if it is "
    "as long and as recent as the model's cache requires."
)
_MOST_POINTS = 62


def counted_period(since: str) -> tuple[int, int]:
    """Its start, and the span of its tallies. A period begins with the tally that `since` falls in."""
    begins = period_start(since)
    span = next((span for span, longest in LONGEST_PERIOD.items() if time.time() - begins < longest + MINUTE), DAY)
    return int(begins) // span * span, span


async def report(database: Database, providers: Providers, since: str, *, series: bool = False) -> Json:
    (start, span), now = counted_period(since), time.time()
    found = await ledger.since(database, providers, span, start, whole_days=not series)
    start = start or min((key.start for key in found), default=int(now) // span * span)
    step = span * (1 + int(now - start) // span // (_MOST_POINTS if series else 1))

    def put_together() -> Json:
        points = _points(found, providers, start, step)
        totals = {policy: Tally.total(by_time.values()) for policy, by_time in points.items()}
        # Requests that were refused, or could not be stored, have no policy.
        unrouted = totals.pop("", Tally())
        busiest = sorted(totals, key=lambda policy: (-totals[policy]["outcome:ok"], policy))
        return {
            "from": start,
            "to": now,
            "step": step,
            "refused": int(sum(unrouted.family("refused").values())),
            "relayed": {name: int(count) for name, count in sorted(unrouted.family("relayed").items())},
            "unrecorded": int(unrouted["unrecorded"]),
            "policies": [
                {"policy": name, **figures(totals[name])}
                | ({"series": _series(points[name].items())} if series else {})
                for name in busiest
            ],
            "assumptions": ASSUMPTIONS,
        }

    return await computed(put_together, long=True)


def _points(found: dict[Key, Tally], providers: Providers, start: int, step: int) -> dict[str, dict[int, Tally]]:
    points: defaultdict[str, dict[int, Tally]] = defaultdict(lambda: defaultdict(Tally))
    prices = tariffs(providers)
    for (at, policy, model), tally in found.items():
        point = points[policy][at - (at - start) % step]
        point.add(tally)
        point.add(priced(tally, prices(model)) | price_notes(tally, model, prices(model)))
    return points


def _series(points: Iterable[tuple[int, Tally]]) -> list[Json]:
    return [{"at": at, **headline(tally)} for at, tally in sorted(points, key=lambda point: point[0])]
