"""The tallies in Prometheus's format. Every label's values come from the config or from a fixed list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.stats.backlog import LARGE_SYSTEM_PROMPT, SIZES
from gateway.stats.figures import endings
from gateway.stats.tally import Tally

_TOKENS = (250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000, 128_000, 250_000, 500_000, 1_000_000)
_SUMMARY_TOKENS = (50, 100, 250, 500, 1000, 2000, 4000, 8000)
_MILLISECONDS = (50, 100, 250, 500, 1000, 2000, 4000, 8000, 15_000, 30_000, 60_000)
_COUNTERS = {
    "history_tokens": ("history", "Tokens that the untouched history would have taken."),
    "estimated_tokens": ("usage:estimated", "The gateway's count of the requests whose usage was reported."),
    "reported_tokens": ("usage:reported", "Input tokens as the upstream reported them."),
    "cache_reported_tokens": ("cache:tokens", "Input tokens of the requests whose cached tokens were reported."),
    "cached_tokens": ("cache:hits", "Input tokens that the upstream read from its cache."),
    "untouched_cost_dollars": ("cost:untouched", "What the untouched history would have cost, with its cache hits."),
    "sent_cost_dollars": ("cost:sent", "What the input that was sent cost, with its cache hits."),
    "summariser_cost_dollars": ("cost:own", "What the gateway's own calls cost."),
    "unpriced_calls": ("unpriced", "Calls that are left out of the costs, since their model has no price."),
    "summariser_fallbacks": ("flag:summary_behind", "Requests in which the notes were behind the cut."),
    "turns": ("turns", "Requests that began a turn."),
    "repeated_questions": ("flag:repeated", "Turns that asked an earlier question again."),
    "policy_switches": ("switches", "Sessions' switches to this policy."),
    "cuts": ("flag:cut", "Requests that made a cut."),
    "over_budget": ("flag:over_budget", "Requests that were sent over their budget."),
    "truncated": ("flag:truncated", "Requests that the upstream seems to have truncated."),
    "continued_requests": ("continued", "Requests that followed another in their session."),
    "system_prompt_changes": ("new_system", "Those of them whose system prompt had changed."),
    "large_system_prompts": ("large_system", f"Requests with a system prompt over {LARGE_SYSTEM_PROMPT} tokens."),
}
_FAMILIES = {
    "requests": ("outcome", "outcome", "Attempts at the upstream, by how they ended."),
    "source_tokens": ("source", "source", "Tokens sent, by where they came from."),
}


@dataclass(frozen=True)
class Exposition(Collector):
    totals: Mapping[str, Tally] | None
    """None while the store fails. The series then have a gap, where a zero would pass for a restart."""
    config_ok: bool

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("ctxmode_store_up", "Whether this process can use the store.", self.totals is not None)
        yield GaugeMetricFamily("ctxmode_config_ok", "Whether its config file is the one in force.", self.config_ok)
        if self.totals is not None:
            policies = {name: tally for name, tally in sorted(self.totals.items()) if name}
            yield from _unrouted(self.totals.get("", Tally()))
            yield from _counters(policies)
            yield from _histograms(policies)


def _unrouted(tally: Tally) -> Iterator[Metric]:
    refused = CounterMetricFamily("ctxmode_refused", "Requests that were turned away.", labels=["status"])
    for status, count in tally.family("refused").items():
        refused.add_metric([status], count)
    yield refused
    relayed = CounterMetricFamily(
        "ctxmode_relayed", "Requests that were relayed, and not managed.", labels=["endpoint"]
    )
    for endpoint, count in tally.family("relayed").items():
        relayed.add_metric([endpoint], count)
    yield relayed
    yield CounterMetricFamily("ctxmode_unrecorded", "Requests that the store failed to record.", tally["unrecorded"])


def _counters(policies: Mapping[str, Tally]) -> Iterator[Metric]:
    for name, (key, meaning) in _COUNTERS.items():
        counter = CounterMetricFamily(f"ctxmode_{name}", meaning, labels=["policy"])
        for policy, tally in policies.items():
            counter.add_metric([policy], tally[key])
        yield counter
    for name, (family, label, meaning) in _FAMILIES.items():
        counter = CounterMetricFamily(f"ctxmode_{name}", meaning, labels=["policy", label])
        for policy, tally in policies.items():
            for value, count in tally.family(family).items():
                counter.add_metric([policy, value], count)
        yield counter
    failed = CounterMetricFamily("ctxmode_failed", "Requests whose client got a failure.", labels=["policy"])
    for policy, tally in policies.items():
        failed.add_metric([policy], endings(tally)["failed"])
    yield failed
    calls = CounterMetricFamily(
        "ctxmode_own_calls", "The gateway's own calls.", labels=["policy", "purpose", "outcome"]
    )
    for policy, tally in policies.items():
        for purpose in sorted({"summary", *tally.family("good_calls"), *tally.family("failed_calls")}):
            calls.add_metric([policy, purpose, "ok"], tally[f"good_calls:{purpose}"])
            calls.add_metric([policy, purpose, "error"], tally[f"failed_calls:{purpose}"])
    yield calls


def _histograms(policies: Mapping[str, Tally]) -> Iterator[Metric]:
    context = HistogramMetricFamily("ctxmode_context_tokens", "Tokens sent in a request.", labels=["policy"])
    summary = HistogramMetricFamily("ctxmode_summarised_tokens", "The length of a summary as sent.", labels=["policy"])
    first_token = HistogramMetricFamily(
        "ctxmode_first_token_seconds",
        "The upstream's time to the first token of a stream, or to a whole reply, by tokens sent.",
        labels=["policy", "input", "reply"],
    )
    for policy, tally in policies.items():
        context.add_metric([policy], _buckets(tally, "context", _TOKENS), tally["context"])
        summary.add_metric([policy], _buckets(tally, "summary", _SUMMARY_TOKENS), tally["summary"])
        for size, reply in ((size, reply) for _, size in SIZES for reply in ("streamed", "whole")):
            if (name := f"first_token/{size}/{reply}") in tally:
                first_token.add_metric(
                    [policy, size, reply], _buckets(tally, name, _MILLISECONDS, 1000), tally[name] / 1000
                )
    yield from (context, summary, first_token)


def _buckets(tally: Tally, name: str, bounds: tuple[int, ...], unit: int = 1) -> list[tuple[str, float]]:
    values = tally.distribution(name)
    within = [(str(bound / unit), sum(count for value, count in values if value <= bound)) for bound in bounds]
    return [*within, ("+Inf", sum(count for _, count in values))]
