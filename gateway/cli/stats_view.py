"""The figures of a period, for a person at a terminal."""

import shutil
import textwrap
from typing import TYPE_CHECKING

from gateway.cli.terminal import one_line, say, say_table, when
from gateway.explain.findings import counted
from policies.text.jsontext import Json

if TYPE_CHECKING:
    from gateway.stats.report import Selection

_SMALLEST_SHOWN = 0.0001


def say_report(report: Json, which: "Selection") -> None:
    period = f"On {which.day} (UTC)" if which.day else f"Since {when(report['from'])}"
    say(f"{period}{_narrowing(which)}\n", style="dim")
    total = report["total"]
    _say_lines("Total", [*_money(total), *_estimates(total), ("requests", _endings(total))])
    if unknown := _without_tenant(report, which):
        say(_wrapped(unknown, "  ! "), style="yellow")
    say()
    for name in ("tenant", "day"):
        if groups := report.get(f"{name}s"):
            _say_groups(name, groups)
    for figures in report["policies"]:
        _say_lines(figures["policy"], _lines(figures))
        for finding in figures["findings"]:
            say(_wrapped(finding["text"], "  ! "), style="yellow")
        say()
    timed = [
        (figures["policy"], band["input"], "first token" if band["streamed"] else "whole reply", *_ranks(band))
        for figures in report["policies"]
        for band in figures["first_token_ms"]
    ]
    if timed:
        say_table(("policy", "tokens sent", "ms until", "p50", "p95", "p99", "requests"), timed)
        say()
    if besides := _uncounted(report):
        say(besides)
    say(_wrapped(report["assumptions"], ""), style="dim")


def nothing_to_report(report: Json, which: "Selection", known: list[str]) -> str:
    """`known` are the names of the policies in the config and in the period."""
    if which.policy and which.policy not in known:
        return f'No policy "{which.policy}" is in the config or in this period. There are: {", ".join(known)}.'
    period = "yet." if which.since == "all" else f"in the last {which.since}. `--since all` looks further back."
    sentences = (
        f"No requests{_narrowing(which)} {f'on {which.day}.' if which.day else period}",
        "`--by tenant` lists the tenants." if which.tenant else "",
        _without_tenant(report, which),
        _uncounted(report),
    )
    return " ".join(filter(None, sentences))


def receipt_line(figures: Json) -> str:
    """What one run saved or lost."""
    if not figures["requests"]:
        return "no request to a model was answered. If one was made, `ctxmode logs` says why."
    if not figures["answered"]:
        return f"{counted(figures['requests'], 'request')} got no whole answer. `ctxmode logs` says why."
    sent, history = figures["tokens_sent"], figures["tokens_history"]
    tokens = f"{counted(figures['answered'], 'request')} sent {sent:,} tokens of the history's {history:,}"
    if not (money := figures["money"]):
        return f"{tokens}; no price is known."
    prices = "estimated prices" if figures["estimated_prices"] else "API prices"
    besides = ", without the models that have no price" if figures["unpriced_models"] else ""
    return f"{tokens}; {' '.join(_saving(money))} at {prices}{besides}."


def _narrowing(which: "Selection") -> str:
    return (f" for tenant {which.tenant}" if which.tenant else "") + (f" under {which.policy}" if which.policy else "")


def _without_tenant(report: Json, which: "Selection") -> str:
    if not (which.tenant and report["without_tenant"]):
        return ""
    return f"This leaves out {counted(report['without_tenant'], 'request')} whose tenant is not known."


def _say_lines(title: str, lines: list[tuple[str, str]]) -> None:
    say(title, style="bold")
    for label, text in lines:
        say(f"  {label:13}{text}")


def _say_groups(name: str, groups: list[Json]) -> None:
    def row(group: Json) -> list[object]:
        money = group["money"]
        counts = [group[count] for count in ("requests", "failed", "tokens_sent", "unpriced_calls")]
        sides = [_dollars(money[side]) if money else "-" for side in ("untouched", "sent", "summariser")]
        return [group[name] or "(none)", " ".join(_saving(money)) if money else "-", *sides, *counts]

    heads = (name, "net", "untouched", "sent", "own calls", "requests", "failed", "tokens sent", "unpriced")
    say_table(heads, map(row, groups))
    say()


def _endings(figures: Json) -> str:
    names = ("answered", "failed", "cancelled", "retried")
    return ", ".join(f"{figures[name]:,} {name}" for name in names if figures[name]) or "none"


def _estimates(figures: Json) -> list[tuple[str, str]]:
    unreported = {"tokens": figures["estimated_usage"], "cache hits": figures["estimated_cache"]}
    said = " and ".join(f"the {name} of {counted(count, 'request')}" for name, count in unreported.items() if count)
    return [("estimate", f"{said}, which the upstream did not report")] if said and figures["money"] else []


def _saving(money: Json) -> tuple[str, str]:
    percent = round(100 * abs(money["saved_share"] or 0))
    share = f" ({percent}%)" if percent else ""
    return "lost" if money["saved"] < 0 else "saved", f"{_dollars(abs(money['saved']))}{share}"


def _uncounted(report: Json) -> str:
    sentences = {"refused": "The gateway refused {}.", "unrecorded": "The store failed to record {}."}
    said = [text.format(counted(report[name], "request")) for name, text in sentences.items() if report[name]]
    if relayed := report["relayed"]:
        endpoints = ", ".join(f"{count:,} to {name}" for name, count in relayed.items())
        said.append(f"The gateway relayed {counted(sum(relayed.values()), 'request')} without managing: {endpoints}.")
    return " ".join(said)


def _lines(figures: Json) -> list[tuple[str, str]]:
    requests = [("requests", _endings(figures))]
    if figures["failed"] or figures["retried"]:
        outcomes = sorted(figures["outcomes"].items(), key=_most_first)
        requests.append(("outcomes", ", ".join(f"{count:,} {name}" for name, count in outcomes)))
    if not figures["answered"]:
        over = figures["flags"].get("over_budget")
        return [*requests, *_money(figures), *([("events", f"over budget {over:,}")] if over else ())]
    usage, cache, summary, flags = (figures[name] for name in ("usage", "cache", "summary", "flags"))
    sources = ", ".join(f"{name} {tokens:,}" for name, tokens in sorted(figures["sources"].items(), key=_most_first))
    sent, history = figures["tokens_sent"], figures["tokens_history"]
    reported = f"{usage['estimated']:,} estimated, {usage['reported']:,} reported"
    calls = f"{counted(summary['calls'], 'call')}, {summary['failures']:,} failed"
    recall = figures["recall"]
    asked = (
        f"{counted(recall['rounds'], 'round')} in {counted(recall['requests'], 'request')}, {recall['tokens']:,} tokens"
    )
    behind = counted(summary["fallbacks"], "request")
    return [
        *requests,
        ("context", f"{_spread(figures['context_tokens'])} tokens"),
        ("by source", f"{sources} (mean)"),
        ("in all", f"{sent:,} sent, {sent / max(1, history):.0%} of the history's {history:,}"),
        (
            "usage",
            f"{reported} (x{usage['ratio']:.2f}, in {counted(usage['requests'], 'request')})"
            if usage["requests"]
            else "not reported, so estimated",
        ),
        (
            "cache hits",
            f"{cache['hit_rate']:.0%} of input tokens, in {counted(cache['requests'], 'request')}"
            if cache["hit_rate"] is not None
            else "not reported, so estimated",
        ),
        *_money(figures),
        ("summary", f"{_spread(summary['tokens'])} tokens" if summary["tokens"] else "none sent"),
        *(
            [("summariser", f"{calls}; the notes were behind in {behind}")]
            if summary["calls"] or summary["fallbacks"]
            else ()
        ),
        *([("recall tool", asked)] if recall["rounds"] else ()),
        (
            "repeated",
            f"{figures['repeated_rate'] or 0:.1%} of {counted(figures['turns'], 'turn')} asked a question again",
        ),
        (
            "events",
            f"cuts {figures['cuts']:,}, switches to it {figures['switches']:,}, "
            f"fallbacks to it {flags.get('fallback', 0):,}, over budget {flags.get('over_budget', 0):,}",
        ),
    ]


def _money(figures: Json) -> list[tuple[str, str]]:
    lines = []
    if money := figures["money"]:
        label, amount = _saving(money)
        untouched, sent, summariser = (_dollars(money[name]) for name in ("untouched", "sent", "summariser"))
        sides = f"{untouched} untouched, against {sent} sent and {summariser} for own calls"
        lines.append((label, f"{amount}: {sides}"))
    if estimated := figures["estimated_prices"]:
        names = one_line(", ".join(f"{model} as {stand_in}" for model, stand_in in sorted(estimated.items())), 120)
        lines.append(("estimate", f"priced {names}, until models.NAME.price is set"))
    if unpriced := figures["unpriced_models"]:
        names = one_line(", ".join(name or "(no model)" for name in unpriced), 120)
        calls = counted(figures["unpriced_calls"], "call")
        lines.append(("no price", f"{names}: {calls} not costed until models.NAME.price is set"))
    return lines


def _dollars(amount: float) -> str:
    if 0 < amount < _SMALLEST_SHOWN:
        return f"under ${_SMALLEST_SHOWN}"
    return f"${amount:,.{4 if 0 < amount < 1 else 2}f}"


def _spread(percentiles: Json) -> str:
    return ", ".join(f"{rank} {percentiles[rank]:,}" for rank in ("p50", "p95", "p99"))


def _ranks(band: Json) -> list[int]:
    return [band[name] for name in ("p50", "p95", "p99", "count")]


def _most_first(pair: tuple[str, float]) -> float:
    return -pair[1]


def _wrapped(text: str, lead: str) -> str:
    width = min(110, max(40, shutil.get_terminal_size((110, 0)).columns))
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))
