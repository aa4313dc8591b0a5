"""Turns a tally into the figures that people read, and points out what deserves a look."""

from gateway.stats.backlog import LARGE_SYSTEM_PROMPT, SIZES
from gateway.stats.tally import Tally
from policies.text.jsontext import Json

REPEATED_QUESTIONS = 0.05
_CHANGING_SYSTEM = 0.5
_FAILING = 0.2
_ENOUGH = {"continued": 4, "turns": 20, "calls": 3, "priced": 20, "flag:cut": 2}
"""With fewer than these, a rate says little."""
_SUMMARISING = ("summary", "profile")
_WORDING = {
    "large_system": "The system prompt is over {limit:,} tokens in {requests:,} of the requests, "
    "{tokens:,} on average. It is never cut: move reference text into a knowledge collection.",
    "cramped": "In {rate:.0%} of cuts, the system prompt and the tools left little of the budget (flag cramped), "
    "so cuts come often. "
    "Raise `budget`, or set `history_budget` instead, which leaves them out.",
    "changing_system": "The system prompt changes on {rate:.0%} of requests, which defeats the provider's cache. "
    "Move times and ids out of it, into the user's message.",
    "repeated_questions": "{rate:.1%} of turns repeat an earlier question, a sign that the model forgets. "
    "`ctxmode why TEXT` tells where something was lost.",
    "failing_summariser": "{rate:.0%} of the summariser's calls fail, so the notes fall behind. "
    "`ctxmode show` gives the error of a request flagged summary_failed.",
    "losing_money": "It costs {rate:.0%} more than the untouched history would. "
    "Cut less often (a larger budget, or window.slack), or retrieve less.",
}


def endings(tally: Tally) -> dict[str, int]:
    """Each attempt is in one of them. A failure is one that the client saw, and did not cause by leaving."""
    counts = {
        "answered": tally["outcome:ok"],
        "cancelled": tally["outcome:cancelled"],
        "retried": tally["retried"] + tally["outcome:rejected"],
    }
    counts["failed"] = sum(tally.family("outcome").values()) - sum(counts.values())
    return {name: int(count) for name, count in counts.items()}


def account(tally: Tally) -> Json:
    """Requests and money, with what the money leaves out or only estimates. It is given for any group of requests."""
    ended = endings(tally)
    untouched, spent = tally["cost:untouched"], tally["cost:sent"] + tally["cost:own"]
    money = {
        "untouched": round(untouched, 8),
        "sent": round(tally["cost:sent"], 8),
        "summariser": round(tally["cost:own"], 8),
        "saved": round(untouched - spent, 8) or 0.0,
        "saved_share": _share(untouched - spent, untouched),
    }
    return {
        "requests": sum(ended.values()),
        **ended,
        "tokens_sent": int(tally["context"]),
        "tokens_history": int(tally["history"]),
        "money": money if tally["priced"] or tally["cost:own"] else None,
        "unpriced_calls": int(tally["unpriced"]),
        "unpriced_models": sorted(tally.family("unpriced_model")),
        "estimated_prices": {
            model: stand_in for stand_in, _, model in (key.partition(" ") for key in tally.family("estimated_model"))
        },
        "estimated_usage": ended["answered"] - int(tally["usage:requests"]),
        "estimated_cache": ended["answered"] - int(tally["cache:requests"]),
    }


def headline(tally: Tally) -> Json:
    """What is also shown over time."""
    answered = int(tally["outcome:ok"])
    good, failed = (sum(tally[f"{kind}_calls:{purpose}"] for purpose in _SUMMARISING) for kind in ("good", "failed"))
    return account(tally) | {
        "context_tokens": tally.percentiles("context"),
        "sources": {source: round(tokens / answered) for source, tokens in tally.family("source").items()},
        "usage": {
            **{name: round(tally[f"usage:{name}"]) for name in ("requests", "estimated", "reported")},
            "ratio": _share(tally["usage:reported"], tally["usage:estimated"]),
        },
        "cache": {
            "requests": int(tally["cache:requests"]),
            "hit_rate": _share(tally["cache:hits"], tally["cache:tokens"]),
        },
        "first_token_ms": [
            {"input": size, "streamed": mode == "streamed", **found}
            for mode in ("streamed", "whole")
            for _, size in SIZES
            if (found := tally.percentiles(f"first_token/{size}/{mode}"))
        ],
        "summary": {
            "tokens": tally.percentiles("summary"),
            "calls": int(good + failed),
            "failures": int(failed),
            "fallbacks": int(tally["flag:summary_behind"]),
        },
        "recall": {
            "requests": int(tally["flag:recalled"]),
            "rounds": int(tally["good_calls:recall"] + tally["failed_calls:recall"]),
            "tokens": int(tally["call_tokens:recall"]),
        },
        "repeated_rate": _share(tally["flag:repeated"], tally["turns"]),
        "cuts": int(tally["flag:cut"]),
        "switches": int(tally["switches"]),
    }


def figures(tally: Tally) -> Json:
    shown = headline(tally)
    return shown | {
        "outcomes": tally.family("outcome"),
        "flags": tally.family("flag"),
        "turns": int(tally["turns"]),
        "findings": [{**found, "text": _WORDING[found["kind"]].format(**found)} for found in _findings(tally, shown)],
    }


def _findings(tally: Tally, shown: Json) -> list[Json]:
    found: list[Json] = []
    if requests := int(tally["large_system"]):
        tokens = round(tally["large_system_tokens"] / requests)
        found.append({"kind": "large_system", "limit": LARGE_SYSTEM_PROMPT, "requests": requests, "tokens": tokens})
    known = Tally(tally, calls=shown["summary"]["calls"])
    loss = -((shown["money"] or {}).get("saved_share") or 0)
    rates = (
        ("changing_system", "continued", _share(tally["new_system"], tally["continued"]), _CHANGING_SYSTEM),
        ("repeated_questions", "turns", shown["repeated_rate"], REPEATED_QUESTIONS),
        ("failing_summariser", "calls", _share(shown["summary"]["failures"], known["calls"]), _FAILING),
        ("cramped", "flag:cut", _share(tally["flag:cramped"], tally["flag:cut"]), 0.5),
        ("losing_money", "priced", loss, 0.01),
    )
    return found + [
        {"kind": kind, "rate": rate}
        for kind, sample, rate, most in rates
        if known[sample] >= _ENOUGH[sample] and (rate or 0) > most
    ]


def _share(part: float, whole: float) -> float | None:
    return (round(part / whole, 4) or 0.0) if whole else None
