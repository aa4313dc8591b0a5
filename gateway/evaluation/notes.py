"""Where a run's figures may differ from serving's. Each is said once, and only if it applied."""

from collections.abc import Iterable

from gateway.evaluation.offline import REPLY_SHARE
from gateway.evaluation.sandbox import Bench
from gateway.pipeline.attempt import Attempt
from gateway.store.rows import Row

_MOST = 12
_STOOD_IN = (
    "No model was called, so the summary has no notes; --call-models has the model write them. "
    f"Any summariser cost is an estimate: its real requests, with replies {REPLY_SHARE:.0%} as long."
)


class Notes:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._said: dict[str, None] = {}

    def add(self, attempt: Attempt) -> None:
        policy, budget, notes = attempt.policy, attempt.budget, list(map(str, attempt.notes))
        records = (attempt.summary_by_model if attempt.plan.checkpoint else None, policy.profile)
        if not self._bench.call_models and any(record and record.method == "model" for record in records):
            notes.append(_STOOD_IN)
        if budget.tokens < policy.budget:
            notes.append(f"The budget was {budget.tokens:,}, not {policy.budget:,}: {budget.reason}.")
        self._said |= dict.fromkeys(notes)

    def add_model_calls(self, calls: Iterable[Row]) -> None:
        failures = (f"The summariser failed: {call['error']}." for call in calls if call["error"])
        self._said |= dict.fromkeys(failures)

    def all(self) -> list[str]:
        return [f"{note[:1].upper()}{note[1:].rstrip('.')}." for note in list(self._said)[:_MOST]]
