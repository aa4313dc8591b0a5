"""The figures of a period, for a person at a terminal."""

import shutil
import textwrap

from gateway.cli.terminal import one_line, say, say_table, when
from gateway.explain.findings import counted
from policies.text.jsontext import Json


def say_report(report: Json) -> None:
    say(f"Since {when(report['from'])}\n", style="dim")
    for figures in report["policies"]:
        say(figures["policy"], style="bold")
        for label, text in _lines(figures):
            say(f"  {label:13}{text}")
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


def nothing_to_report(report: Json, since: str, policy: str | None, known: list[str]) -> str:
    """`known` are the names of the policies in the config and in the period."""
    if policy and policy not in known:
        return f'No policy "{policy}" is in the config or in this period. There are: {", ".join(known)}.'
    remedy = "yet." if since == "all" else f"in the last {since}. `--since all` looks further back."
    return f"No requests {f'under {policy} ' if policy else ''}{remedy} {_uncounted(report)}".strip()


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


def _saving(money: Json) -> tuple[str, str]:
    share = f" ({abs(money['saved_share']):.0%})" if money["saved_share"] else ""
    return "lost" if money["saved"] < 0 else "saved", f"{_dollars(abs(money['saved']))}{share}"


def _uncounted(report: Json) -> str:
    sentences = {"refused": "The gateway refused {}.", "unrecorded": "The store failed to record {}."}
    said = [text.format(counted(report[name], "request")) for name, text in sentences.items() if report[name]]
    if relayed := report["relayed"]:
        endpoints = ", ".join(f"{count:,} to {name}" for name, count in relayed.items())
        said.append(f"The gateway relayed {counted(sum(relayed.values()), 'request')} without managing: {endpoints}.")
    return " ".join(said)


def _lines(figures: Json) -> list[tuple[str, str]]:
    outcomes = ", ".join(f"{count:,} {name}" for name, count in sorted(figures["outcomes"].items(), key=_most_first))
    if not figures["answered"]:
        return [("requests", outcomes)]
    usage, cache, summary, flags = (figures[name] for name in ("usage", "cache", "summary", "flags"))
    sources = ", ".join(f"{name} {tokens:,}" for name, tokens in sorted(figures["sources"].items(), key=_most_first))
    sent, history = figures["tokens_sent"], figures["tokens_history"]
    reported = f"{usage['estimated']:,} estimated, {usage['reported']:,} reported"
    calls = f"{counted(summary['calls'], 'call')}, {summary['failures']:,} failed"
    recall = figures["recall"]
    asked = (
        f"{counted(recall['rounds'], 'round')} in {counted(recall['requests'], 'request')}, {recall['tokens']:,} tokens"
    )
    stood_in = counted(summary["fallbacks"], "request")
    return [
        ("requests", outcomes),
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
            [("summariser", f"{calls}; rules stood in for {stood_in}")]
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
        sides = f"{untouched} untouched, against {sent} sent and {summariser} for summaries, search and recall"
        lines.append((label, f"{amount}: {sides}"))
    if estimated := figures["estimated_prices"]:
        names = one_line(", ".join(f"{model} as {stand_in}" for model, stand_in in sorted(estimated.items())), 120)
        lines.append(("estimate", f"priced {names}, until models.NAME.price is set"))
    if unpriced := figures["unpriced_models"]:
        names = one_line(", ".join(name or "(no model)" for name in unpriced), 120)
        lines.append(("no price", f"{names}: not costed until models.NAME.price is set"))
    return lines


def _dollars(amount: float) -> str:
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
