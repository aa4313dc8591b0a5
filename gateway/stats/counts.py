"""What one request, or one call of the gateway's own, adds to a tally."""

from gateway.snapshots.queries import is_switch
from gateway.stats.bills import bills, in_tier
from gateway.stats.tally import Tally
from gateway.store.rows import Row
from gateway.upstreams.tariffs import Tariff
from policies.text.jsontext import loads

LARGE_SYSTEM_PROMPT = 2000
SIZES = ((1000, "0-1k"), (4000, "1k-4k"), (16_000, "4k-16k"), (64_000, "16k-64k"), (2**63, "64k+"))
"""Bands of input size, each under the most tokens that it takes."""


def count_request(tally: Tally, row: Row, before: Row | None, tariff: Tariff) -> None:
    """Only answered requests count beyond their outcome, so a request that was tried twice counts once."""
    tally[f"outcome:{row['outcome']}"] += 1
    if row["outcome"] != "ok":
        return
    flags, sources, sent = set(row["flags"].split()), loads(row["sources"]), row["tokens_sent"]
    tally.observe("context", sent)
    tally["history"] += row["tokens_history"]
    for source, tokens in sources.items():
        tally[f"source:{source}"] += tokens
    for flag in flags:
        tally[f"flag:{flag}"] += 1
    if "summary" in sources:
        tally.observe("summary", sources["summary"])
    if row["first_token_ms"] is not None:
        size = next(name for most, name in SIZES if sent <= most)
        tally.observe(f"first_token/{size}/{'streamed' if row['stream'] else 'whole'}", row["first_token_ms"])
    if "side_request" not in flags:
        tally["turns"] += before is None or before["turn"] != row["turn"] or "repeated" in flags
    if sources.get("system", 0) > LARGE_SYSTEM_PROMPT:
        tally.add({"large_system": 1, "large_system_tokens": sources["system"]})
    tally["switches"] += is_switch(row, before)
    if before:
        tally.add({"continued": 1, "new_system": int(before["system"] != row["system"])})

    ours, theirs = bills(row, before, flags, sources, tariff.cache)
    tally.add(ours.counts("sent", tariff.tier(ours.tokens)) | theirs.counts("untouched", tariff.tier(theirs.tokens)))
    if row["prompt_tokens"]:
        tally.add({"usage:requests": 1, "usage:estimated": sent, "usage:reported": ours.tokens})
    if row["cached_tokens"] is not None:
        tally.add({"cache:requests": 1, "cache:tokens": ours.tokens, "cache:hits": ours.cached})


def count_call(tally: Tally, row: Row, tariff: Tariff) -> None:
    tally[f"{'failed_calls' if row['error'] else 'good_calls'}:{row['purpose']}"] += 1
    if row["prompt_tokens"]:
        tokens = {"own:fresh": row["prompt_tokens"], "own:output": row["completion_tokens"]}
        tally.add({"own_calls_billed": 1, **in_tier(tokens, tariff.tier(row["prompt_tokens"]))})
