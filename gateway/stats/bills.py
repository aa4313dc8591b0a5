"""What a request was billed for, and what the untouched history would have been, each with its own cache hits.

A request that the gateway left as it was comes out the same on both sides. Where something has to be guessed, the
guess favours the untouched history.
"""

from collections.abc import Mapping

from msgspec import Struct

from gateway.stats.tally import Tally
from gateway.store.rows import Row
from gateway.upstreams.tariffs import Tariff
from policies.cost import USUAL_TERMS, CacheTerms
from policies.text.jsontext import loads

FRESH_LAYERS = ("retrieval", "knowledge")
_SIDES = ("sent", "untouched", "own")


class Bill(Struct, frozen=True):
    """Input tokens, as the model counts them."""

    tokens: float
    cached: float
    written_share: float
    """The part of the rest that is billed as a write to the cache."""

    def counts(self, side: str, tier: int = 0, lifetime: str = "") -> dict[str, float]:
        """Tokens whose marks ask for a `lifetime` are counted once more, under that lifetime."""
        rest = self.tokens - self.cached
        written = rest * self.written_share
        counts = {f"{side}:fresh": rest - written, f"{side}:cached": self.cached, f"{side}:written": written}
        marked = {f"marked:{lifetime}:{tier}:{name}": count for name, count in counts.items() if lifetime}
        return in_tier(counts, tier) | marked


def lifetime_flag(lifetime: str) -> str:
    """The flag of a snapshot whose marks ask for this lifetime, and so change its tariff."""
    return f"cache_{lifetime}"


def in_tier(counts: dict[str, float], tier: int) -> dict[str, float]:
    """Tokens that are billed above a model's first tier are counted once more, under that tier."""
    return counts | {f"above:{tier}:{name}": count for name, count in counts.items() if tier}


def bills(
    row: Row, before: Row | None, flags: set[str], sources: Mapping[str, int], terms: CacheTerms = USUAL_TERMS
) -> tuple[Bill, Bill]:
    """For what was sent and for the untouched history. `before` is the session's previous answered request."""
    prompt, cached = row["prompt_tokens"], row["cached_tokens"]
    if prompt and cached and cached > prompt:
        # Some servers report only the tokens that they did not have cached.
        prompt += cached
    sent = prompt or row["tokens_sent"]
    ratio = sent / max(1, row["tokens_sent"])
    history = row["tokens_history"] * ratio
    ours, theirs = (
        size * ratio if size * ratio >= terms.shortest else 0 for size in _repeated(row, before, flags, sources)
    )
    warm = before is not None and row["at"] - before["at"] <= terms.lifetime
    if cached is None:
        cached, written = ours * warm, 1.0
    else:
        # Whether our own prefix was found shows whether theirs would have been.
        warm = cached >= ours / 2 if ours else warm
        cached = min(cached, sent)
        written = min(1.0, (row["cache_write_tokens"] or 0) / max(1, sent - cached))
    their_hits = cached + warm * max(0, theirs - max(ours, cached))
    return Bill(sent, cached, written), Bill(history, min(history, their_hits), written)


def costs(tally: Tally, tariff: Tariff) -> dict[str, float]:
    """Output is left out but for the gateway's own calls, since it is taken to be the same on both sides."""
    first = _rates(tariff, 0)
    found = {side: sum(tally[f"{side}:{kind}"] * rate for kind, rate in first.items()) for side in _SIDES}
    for name, tokens in tally.family("above").items():
        above, side, kind = name.split(":")
        found[side] += tokens * (_rates(tariff, int(above))[kind] - first[kind])
    for name, tokens in tally.family("marked").items():
        lifetime, above, side, kind = name.split(":")
        found[side] += tokens * (_rates(tariff.under(lifetime), int(above))[kind] - _rates(tariff, int(above))[kind])
    return {f"cost:{side}": cost / 1e6 for side, cost in found.items()}


def _rates(tariff: Tariff, above: int) -> dict[str, float]:
    price = tariff.tiers[tariff.tier(above + 1)]
    return {
        "fresh": price.input,
        "cached": price.input if price.cache_read is None else price.cache_read,
        "written": price.input if price.cache_write is None else price.cache_write,
        "output": price.output,
    }


def priced(tally: Tally, tariff: Tariff) -> dict[str, float]:
    """What to add to a model's tally: its costs, or the calls that have none."""
    if tariff.tiers:
        return costs(tally, tariff) | {"priced": tally["outcome:ok"]}
    return {"unpriced": tally["outcome:ok"] + tally["own_calls_billed"]}


def price_notes(tally: Tally, model: str, tariff: Tariff) -> dict[str, float]:
    """Names the model if its price is an estimate, or if it was used and has none."""
    if tariff.tiers:
        return {f"estimated_model:{tariff.estimated_from} {model}": 1} if tariff.estimated_from else {}
    return {f"unpriced_model:{model}": 1} if priced(tally, tariff)["unpriced"] else {}


def _repeated(row: Row, before: Row | None, flags: set[str], sources: Mapping[str, int]) -> tuple[int, int]:
    """How much of the previous request begins this one: as it was sent, and untouched."""
    if before is None or any(row[name] != before[name] for name in ("model", "system", "tools")):
        return 0, 0
    theirs = min(before["tokens_history"], row["tokens_history"])
    is_cut, was_cut = (one["tokens_sent"] < one["tokens_history"] for one in (row, before))
    if "cut" in flags or (was_cut and not is_cut) or (is_cut and row["policy"] != before["policy"]):
        return sources.get("system", 0) + sources.get("tools", 0), theirs
    earlier = loads(before["sources"]) if row["turn"] != before["turn"] else {}
    gone = sum(earlier.get(layer, 0) for layer in FRESH_LAYERS)
    return min(before["tokens_sent"] - gone, row["tokens_sent"]), theirs
