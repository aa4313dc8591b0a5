"""Adds up what one way of handling the requests sends, costs and keeps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from msgspec import Struct
from msgspec.structs import astuple

from gateway.pipeline.attempt import Attempt
from gateway.pipeline.cache_use import cache_use
from gateway.snapshots.snapshot import Snapshot
from gateway.store.rows import Row
from gateway.upstreams.tariffs import Tariffs
from policies.cost import BilledTokens, Rates, Reuse
from policies.dialects.dialect import Content, Dialect
from policies.text.jsontext import Json

Tier = tuple[str, str, int]
"""A model, the lifetime that a request's marks ask for, and the size of prompt above which one of its prices holds."""


class Sent(Struct, frozen=True):
    dialect: Dialect
    body: Json
    model: str
    reuse: Reuse
    lifetime: str
    policy: str = ""
    cut: bool = False
    over_budget: bool = False
    sources: Mapping[str, int] = {}
    rounds: Sequence[int] = ()
    """The tokens that each round of the recall tool added to it."""

    @classmethod
    def of(cls, attempt: Attempt, recorded: Snapshot | None = None) -> "Sent":
        """If it offers the recall tool, the model is taken to ask as often as it did in the `recorded` request."""
        plan, sent = attempt.plan, attempt.sent
        model, reuse = attempt.target.model, cache_use(attempt).sent
        figures = attempt.route.policy, plan.made_cut, plan.total > plan.inputs.budget, plan.tokens
        rounds = rounds_in(recorded) if recorded and plan.offers_recall else ()
        return cls(attempt.request.dialect, sent.body, model, reuse, sent.lifetime, *figures, rounds)

    @property
    def messages(self) -> Iterator[Content]:
        return map(self.dialect.read, chain(*self.dialect.requests.split(self.body)))


def rounds_in(snapshot: Snapshot) -> list[int]:
    return [done.tokens_sent - snapshot.row["tokens_sent"] for done in snapshot.detail.rounds]


@dataclass(slots=True)
class Totals:
    name: str
    tariffs: Tariffs
    counts: Counter[str] = field(default_factory=Counter)
    largest: int = 0
    policies: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    input: defaultdict[Tier, BilledTokens] = field(default_factory=lambda: defaultdict(BilledTokens))
    summariser: defaultdict[Tier, BilledTokens] = field(default_factory=lambda: defaultdict(BilledTokens))
    _last_at: float = 0

    def add(self, sent: Sent, at: float) -> None:
        """A conversation's requests must come in order, one after the other."""
        tokens, tariff = sent.reuse.tokens, self.tariffs(sent.model).under(sent.lifetime)
        self.counts.update(requests=1, tokens=tokens, cuts=sent.cut, over_budget=sent.over_budget)
        self.counts.update(recall_rounds=len(sent.rounds))
        self.largest = max(self.largest, tokens)
        self.policies.update([sent.policy] if sent.policy else ())
        self.sources.update(sent.sources)
        first = sent.reuse.billed(is_warm=tariff.cache.outlasts(at - self._last_at))
        for usage in (first, *map(sent.reuse.extended, sent.rounds)):
            self.input[sent.model, sent.lifetime, tariff.tier(usage.input)] += usage
        self._last_at = at

    def add_model_calls(self, calls: Iterable[Row]) -> None:
        for call in calls:
            self.counts.update(summariser_calls=1, summariser_failures=bool(call["error"]))
            prompt = call["prompt_tokens"]
            cached = min(call.get("cached_tokens") or 0, prompt)
            usage = BilledTokens(cached=cached, output=call["completion_tokens"], plain=prompt - cached)
            self.summariser[call["model"], "", self.tariffs(call["model"]).tier(prompt)] += usage

    def costs(self, rates: Mapping[Tier, Rates]) -> tuple[float, float]:
        """Of the requests' input, and of the summariser."""
        sent, own = (sum(rates[m].cost(usage) for m, usage in by.items()) for by in (self.input, self.summariser))
        return sent, own

    def as_json(self, full: "Totals", rates: Mapping[Tier, Rates]) -> Json:
        counts, (cost, own), usage = self.counts, self.costs(rates), sum(self.input.values(), BilledTokens())
        plain = (
            "requests",
            "tokens",
            "cuts",
            "over_budget",
            "recall_rounds",
            "summariser_calls",
            "summariser_failures",
        )
        return {"name": self.name, "policies": dict(self.policies), **{name: int(counts[name]) for name in plain}} | {
            "largest": self.largest,
            "sources": {name: round(tokens / counts["requests"]) for name, tokens in self.sources.items()},
            "tokens_percent": percent(counts["tokens"], full.counts["tokens"]),
            "cached_percent": percent(usage.cached, usage.input),
            "cost": round(cost, 6),
            "summariser_cost": round(own, 6),
            "cost_percent": percent(cost + own, full.costs(rates)[0]),
            **{name: counts[name] for name in ("facts", "facts_kept", "names", "names_kept")},
        }


def rates_for(tiers: Iterable[Tier], tariffs: Tariffs) -> tuple[dict[Tier, Rates], list[str]]:
    """Each tier's rates, and the models without a price. One of those puts all on the typical rates."""
    found = {(model, life, above): tariffs(model).under(life).rates.get(above) for model, life, above in tiers}
    if unpriced := sorted({model for (model, _, _), rates in found.items() if rates is None}):
        return dict.fromkeys(found, Rates()), unpriced
    return {tier: Rates(*(rate / 1e6 for rate in astuple(rates))) for tier, rates in found.items() if rates}, []


def percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) if whole else None
