"""What a request was billed for, and what the untouched history would have been, each with its own cache hits.

A request that the gateway left as it was comes out the same on both sides. Where something has to be guessed, the
guess favours the untouched history.
"""

from msgspec import Struct

from gateway.stats.tally import Tally
from gateway.store.rows import Row
from gateway.upstreams.tariffs import Tariff
from policies.cost import USUAL_TERMS, CacheTerms, Reuse
from policies.dialects.cache_lifetime import LIFETIMES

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


def lifetime_in(row: Row) -> str:
    """The one that a snapshot's flags name, if any."""
    return next((name for name in LIFETIMES if lifetime_flag(name) in row["flags"]), "")


def in_tier(counts: dict[str, float], tier: int) -> dict[str, float]:
    """Tokens that are billed above a model's first tier are counted once more, under that tier."""
    return counts | {f"above:{tier}:{name}": count for name, count in counts.items() if tier}


def expected(row: Row, before: Row | None, terms: CacheTerms) -> tuple[Reuse, Reuse]:
    """What a snapshot records of the cache, for what was sent and for the untouched history."""
    sent, history = row["tokens_sent"], row["tokens_history"]
    figures = row["tokens_reusable"], row["tokens_stored"], row["history_reusable"]
    if figures[0] is None:
        # Older formats recorded none of this. There, a request that did not cut is taken to have only grown.
        is_alike = before is not None and all(before[name] == row[name] for name in ("model", "system", "tools"))
        repeated = min(before["tokens_history"], history) if before and is_alike else 0
        figures = 0 if "cut" in row["flags"].split() or not repeated else sent - (history - repeated), sent, repeated
    ours, stored, theirs, whole = (size if size >= terms.shortest else 0 for size in (*figures, history))
    if (sent, ours) == (history, theirs):
        whole = stored
    return Reuse(sent, min(ours, sent), min(stored, sent)), Reuse(history, min(theirs, history), min(whole, history))


def bills(row: Row, before: Row | None, terms: CacheTerms = USUAL_TERMS) -> tuple[Bill, Bill]:
    """For what was sent and for the untouched history. `before` is the session's previous answered request."""
    prompt, cached, written = row["prompt_tokens"], row["cached_tokens"], row["cache_write_tokens"]
    if prompt and cached and cached > prompt:
        # Some servers report only the tokens that they did not have cached.
        prompt += cached
    sent = prompt or row["tokens_sent"]
    ratio = sent / max(1, row["tokens_sent"])
    ours, theirs = expected(row, before, terms)
    is_warm = before is not None and terms.outlasts(row["at"] - before["at"])
    if cached is None:
        estimate = ours.billed(is_warm=is_warm)
        cached, written = estimate.cached * ratio, estimate.fresh * ratio
    elif ours.reusable:
        # Whether our own prefix was found shows whether theirs would have been.
        is_warm = cached >= ours.reusable * ratio / 2
    cached = min(cached, sent)
    bill = Bill(sent, cached, min(1.0, (written or 0) / max(1, sent - cached)))
    if ours == theirs:
        return bill, bill
    their_hits = cached + is_warm * max(0, theirs.reusable * ratio - max(ours.reusable * ratio, cached))
    history = theirs.tokens * ratio
    return bill, Bill(history, min(history, their_hits), float(written is not None and theirs.stored > 0))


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
