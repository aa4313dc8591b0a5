"""Adds up what one way of handling the requests sends, costs and keeps."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

from msgspec import Struct

from gateway.pipeline.attempt import Attempt
from gateway.store.rows import Row
from gateway.upstreams.tariffs import Tariffs
from policies.cost import BilledTokens, PromptCache, Rates
from policies.dialects.dialect import Content, Dialect
from policies.dialects.media import identity
from policies.text.jsontext import Json
from policies.text.tokens import REQUEST_FRAMING, Count

Tier = tuple[str, int]
"""A model, and the size of prompt above which one of its prices holds."""


class Sent(Struct, frozen=True):
    dialect: Dialect
    body: Json
    model: str
    tokens: int
    """As `ctxmode logs` shows them."""
    policy: str = ""
    cut: bool = False
    over_budget: bool = False

    @classmethod
    def of(cls, attempt: Attempt) -> "Sent":
        plan = attempt.plan
        figures = plan.total, attempt.route.policy, plan.made_cut, plan.total > plan.inputs.budget
        return cls(attempt.request.dialect, attempt.sent.body, attempt.target.model, *figures)

    @property
    def messages(self) -> Iterator[Content]:
        return map(self.dialect.read, chain(*self.dialect.requests.split(self.body)))


class Parts:
    """Splits one conversation's requests as a provider's cache sees them, counting each part once."""

    def __init__(self, count: Count) -> None:
        self._count = count
        self._sizes: dict[Hashable, int] = {}

    def of(self, sent: Sent) -> list[tuple[Hashable, int]]:
        if (head := (sent.model, sent.dialect.requests.prompt_text(sent.body))) not in self._sizes:
            self._sizes[head] = REQUEST_FRAMING + self._count(head[1])
        parts: list[tuple[Hashable, int]] = [(head, self._sizes[head])]
        for content in sent.messages:
            key = (content.role, content.text, content.calls, *map(identity, content.media))
            if key not in self._sizes:
                self._sizes[key] = content.tokens(self._count)
            parts.append((key, self._sizes[key]))
        return parts


@dataclass(slots=True)
class Totals:
    name: str
    tariffs: Tariffs
    counts: Counter[str] = field(default_factory=Counter)
    largest: int = 0
    policies: Counter[str] = field(default_factory=Counter)
    input: defaultdict[Tier, BilledTokens] = field(default_factory=lambda: defaultdict(BilledTokens))
    summariser: defaultdict[Tier, BilledTokens] = field(default_factory=lambda: defaultdict(BilledTokens))

    def add(self, sent: Sent, parts: Parts, cache: PromptCache, at: float) -> None:
        self.counts.update(requests=1, tokens=sent.tokens, cuts=sent.cut, over_budget=sent.over_budget)
        self.largest = max(self.largest, sent.tokens)
        self.policies.update([sent.policy] if sent.policy else ())
        tariff = self.tariffs(sent.model)
        self.input[sent.model, tariff.tier(sent.tokens)] += cache.send(parts.of(sent), at, tariff.cache)

    def add_model_calls(self, calls: Iterable[Row]) -> None:
        for call in calls:
            self.counts.update(summariser_calls=1, summariser_failures=bool(call["error"]))
            tier = self.tariffs(call["model"]).tier(call["prompt_tokens"])
            self.summariser[call["model"], tier] += BilledTokens(call["prompt_tokens"], 0, call["completion_tokens"])

    def costs(self, rates: Mapping[Tier, Rates]) -> tuple[float, float]:
        """Of the requests' input, and of the summariser."""
        sent, own = (sum(rates[m].cost(usage) for m, usage in by.items()) for by in (self.input, self.summariser))
        return sent, own

    def as_json(self, full: "Totals", rates: Mapping[Tier, Rates]) -> Json:
        counts, (cost, own), usage = self.counts, self.costs(rates), sum(self.input.values(), BilledTokens())
        plain = ("requests", "tokens", "cuts", "over_budget", "summariser_calls", "summariser_failures")
        return {"name": self.name, "policies": dict(self.policies), **{name: int(counts[name]) for name in plain}} | {
            "largest": self.largest,
            "tokens_percent": percent(counts["tokens"], full.counts["tokens"]),
            "cached_percent": percent(usage.cached, usage.cached + usage.fresh),
            "cost": round(cost, 6),
            "summariser_cost": round(own, 6),
            "cost_percent": percent(cost + own, full.costs(rates)[0]),
            **{name: counts[name] for name in ("facts", "facts_kept", "names", "names_kept")},
        }


def rates_for(tiers: Iterable[Tier], tariffs: Tariffs) -> tuple[dict[Tier, Rates], list[str]]:
    """Each tier's rates, and the models without a price. One of those puts all on the typical rates."""
    prices = {(model, above): tariffs(model).tiers.get(above) for model, above in tiers}
    if unpriced := sorted({model for (model, _), price in prices.items() if price is None or not price.input}):
        return dict.fromkeys(prices, Rates()), unpriced
    return {
        tier: Rates(*((p.input if rate is None else rate) / 1e6 for rate in (p.cache_write, p.cache_read, p.output)))
        for tier, p in prices.items()
        if p
    }, []


def percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) if whole else None
