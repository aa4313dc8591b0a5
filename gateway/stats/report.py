"""The figures of a period, in total and by group. Money is at today's prices, so a price set late still applies."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import TypeVar

from msgspec import Struct

from gateway.config.providers import Providers
from gateway.core.errors import OperatorError
from gateway.core.tasks import computed
from gateway.snapshots.queries import period_start
from gateway.stats import ledger
from gateway.stats.backlog import MINUTE, Key
from gateway.stats.bills import price_notes, priced
from gateway.stats.figures import account, figures, headline
from gateway.stats.ledger import DAY, LONGEST_PERIOD, Period
from gateway.stats.tally import Tally
from gateway.store.database import Database
from gateway.upstreams.tariffs import tariffs
from policies.text.jsontext import Json

K = TypeVar("K")
G = TypeVar("G")

ASSUMPTIONS = (
    "Saved is what the untouched history would have cost, with its own cache hits, less the input that was sent and "
    "the gateway's own calls. It takes the replies to be the same, and the history to fit the model. Where the "
    "upstream reports no usage or no cached tokens, they are estimated: a repeated prefix is cached if it is "
    "as long and as recent as the model's cache requires."
)
_MOST_POINTS = 62
_NO_END = 2**62


class Selection(Struct, frozen=True):
    """What is None is not narrowed."""

    since: str = "all"
    day: str | None = None
    """A UTC day, instead of `since`."""
    tenant: str | None = None
    policy: str | None = None

    def __post_init__(self) -> None:
        # An unset variable must not come to mean everyone.
        for name in ("day", "tenant", "policy"):
            if getattr(self, name) == "":
                raise OperatorError(f"The {name} is empty. Give it a value, or leave it out.")

    def period(self) -> Period:
        """It begins with the tally that its start falls in."""
        begins = _midnight_of(self.day) if self.day else period_start(self.since)
        age = time.time() - begins
        span = next((span for span, longest in LONGEST_PERIOD.items() if age < longest + MINUTE), DAY)
        return Period(int(begins) // span * span, int(begins) + DAY if self.day else _NO_END, span)


async def report(
    database: Database, providers: Providers, which: Selection, by: Iterable[str] = (), *, series: bool = False
) -> Json:
    """`by` names the groups to give besides the policies: `tenant` and `day`."""
    groups, period = set(by), which.period()
    if unknown := groups - {"tenant", "day"}:
        raise OperatorError(f'Figures can be grouped by tenant or day, and not by "{min(unknown)[:40]}".')
    found = await ledger.within(database, providers, period, whole_days=not series)
    span, end = period.span, min(time.time(), period.end - 1)
    start = period.start or min((key.start for key in found), default=int(end) // span * span)
    step = span * (1 + max(0, int(end - start)) // span // (_MOST_POINTS if series else 1))

    def put_together() -> Json:
        of_policy = {key: tally for key, tally in found.items() if which.policy in (None, key.policy)}
        chosen = _priced({key: t for key, t in of_policy.items() if which.tenant in (None, key.tenant)}, providers)
        points = _grouped(chosen, lambda key: (key.policy, key.start - (key.start - start) % step))
        totals = _grouped(points, lambda point: point[0])
        total = Tally.total(totals.values())
        # Requests that were refused, or could not be stored, have no policy.
        unrouted = totals.pop("", Tally())
        shown = {
            "from": start,
            "to": end,
            "step": step,
            "total": account(total),
            "without_tenant": account(Tally.total(t for key, t in of_policy.items() if not key.tenant))["requests"],
            "refused": int(sum(unrouted.family("refused").values())),
            "relayed": {name: int(count) for name, count in sorted(unrouted.family("relayed").items())},
            "unrecorded": int(unrouted["unrecorded"]),
            "policies": [
                {"policy": name, **figures(tally)}
                | ({"series": _series((at, t) for (of, at), t in points.items() if of == name)} if series else {})
                for name, tally in _busiest_first(totals)
            ],
        }
        routed = {key: tally for key, tally in chosen.items() if key.policy or key.model}
        if "tenant" in groups:
            tenants = _busiest_first(_grouped(routed, lambda key: key.tenant))
            shown["tenants"] = [{"tenant": name or None, **account(tally)} for name, tally in tenants]
        if "day" in groups:
            days = _grouped(routed, lambda key: time.strftime("%Y-%m-%d", time.gmtime(key.start)))
            shown["days"] = [{"day": day, **account(days[day])} for day in sorted(days)]
        return shown | {"assumptions": ASSUMPTIONS}

    return await computed(put_together, long=True)


def _midnight_of(day: str) -> float:
    try:
        return datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise OperatorError(f'"{day[:40]}" is not a day, such as 2027-01-31.') from None


def _priced(found: dict[Key, Tally], providers: Providers) -> dict[Key, Tally]:
    prices = tariffs(providers)
    return {
        key: Tally(tally | priced(tally, prices(key.model)) | price_notes(tally, key.model, prices(key.model)))
        for key, tally in found.items()
    }


def _grouped(found: dict[K, Tally], group_of: Callable[[K], G]) -> dict[G, Tally]:
    groups: defaultdict[G, Tally] = defaultdict(Tally)
    for key, tally in found.items():
        groups[group_of(key)].add(tally)
    return groups


def _busiest_first(groups: dict[str, Tally]) -> list[tuple[str, Tally]]:
    return sorted(groups.items(), key=lambda group: (-group[1]["outcome:ok"], group[0]))


def _series(points: Iterable[tuple[int, Tally]]) -> list[Json]:
    return [{"at": at, **headline(tally)} for at, tally in sorted(points, key=lambda point: point[0])]
