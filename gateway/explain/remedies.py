"""Which setting would have kept a text. None is offered unless the planner, given the request again, sends the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.explain.findings import Finding, places
from gateway.explain.needle import Needle
from gateway.explain.visibility import SOURCE_NAMES
from gateway.snapshots.snapshot import Snapshot
from gateway.upstreams.target import target_for
from policies.layers.plan_input import PlanInput
from policies.planner.budget import Budget, ModelLimit, budget_for
from policies.planner.plan import may_be_cut, plan
from policies.retrieval.index import HistoryIndex, Recall
from policies.schema.policy import Policy
from policies.text.jsontext import Json, loads
from policies.text.reasons import because
from policies.text.tokens import Count
from policies.thread.checkpoint import key_of
from policies.thread.messages import Message, extend
from policies.thread.steps import call_for

_PAID_FOR = ("tools", "pins", "profile", "knowledge", "collections")
"""Taken at the size that they had."""
_LONGEST_PATTERN = 80


def remedies(
    snapshot: Snapshot, position: int, needle: Needle, config: Config, count: Count, struck: frozenset[str]
) -> list[Finding]:
    """`position` is that of the message which holds the text and was not sent with it."""
    name = snapshot.row["policy"] if snapshot.row["policy"] in config.router.policies else config.router.default
    trial = _Trial(snapshot, needle, config, count, config.router.policies[name], struck)
    id, found, message = snapshot.row["id"], [], trial.thread[position]
    if key_of(message.said, message.name) in struck:
        found.append(Finding("cause", "struck", because("struck"), id))
    if config.version != snapshot.row["config"] and (through := trial.through({})):
        text = because("config_changed", name, places(through))
        return [Finding("fix", "config", text, id)]
    for layer, settings in _candidates(trial, message):
        if setting := next((setting for setting in settings if layer in trial.through(setting)), None):
            written = yaml.safe_dump(setting, default_flow_style=True, allow_unicode=True, width=10**6).strip()[1:-1]
            text = because("setting_would_send", written, name, places([layer]))
            found.append(Finding("fix", layer, text, id, setting=setting))
    if trial.budget({"budget": 10**9}).counted < snapshot.row["tokens_history"] and not any(
        f.code == "window" for f in found
    ):
        text = because("budget_no_help", snapshot.detail.window or 0)
        found.append(Finding("note", "model_window", text, id))
    return [*found, Finding("fix", "pins", because("pin_never_cut"))]


@dataclass
class _Trial:
    snapshot: Snapshot
    needle: Needle
    config: Config
    count: Count
    policy: Policy
    struck: frozenset[str]
    thread: list[Message] = field(init=False)
    recall: Recall | None = None

    def __post_init__(self) -> None:
        self.thread = extend((), self.snapshot.thread, self.count, self.snapshot.dialect)

    def budget(self, setting: Json) -> Budget:
        detail, model = self.snapshot.detail, target_for(self.config.settings, self.snapshot.row["model"]).settings
        limit = ModelLimit(model.context_window or detail.window, "log", model.usable_share, detail.ratio)
        prompt = sum(_sources(self.snapshot).get(name, 0) for name in ("system", "tools"))
        options = self.snapshot.dialect.requests.options(self.snapshot.sent or {})
        return budget_for(self._changed(setting), limit, options.output_limit, self.thread, prompt)

    def through(self, setting: Json) -> list[str]:
        snapshot, policy = self.snapshot, self._changed(setting)
        sources, budget = _sources(snapshot), self.budget(setting)
        inputs = PlanInput(
            policy,
            budget.counted,
            self.count,
            self.thread,
            extend((), snapshot.system, self.count, snapshot.dialect),
            sum(sources.get(name, 0) for name in _PAID_FOR),
            struck=self.struck,
            dates=dict.fromkeys((message.id for message in self.thread), float(snapshot.row["at"])),
            repeated="repeated" in snapshot.row["flags"],
            brought=budget.documents,
        )
        if policy.retrieval and may_be_cut(inputs):
            self.recall = self.recall or HistoryIndex(self.count).search(self.thread)
            inputs = replace(inputs, recall=self.recall)
        planned = plan(inputs)
        window = map(planned.window.content, planned.window.messages)
        return ["window"] * any(map(self.needle.is_in_message, window)) + [
            SOURCE_NAMES.get(name, name)
            for name, selection in planned.selections.items()
            if any(self.needle.is_in(item.text) for item in selection.kept)
        ]

    def _changed(self, setting: Json) -> Policy:
        return Policy.model_validate(_merged(self.policy.model_dump(exclude_unset=True), setting))


def _candidates(trial: _Trial, message: Message) -> Iterator[tuple[str, list[Json]]]:
    """For each layer, the settings to try, the smallest change first."""
    policy, last = trial.policy, trial.thread[-1]
    if policy.transcript is None:
        yield "transcript", [{"transcript": {}}, {"transcript": {"share": 0.5}}]
    elif message.opens_turn:
        yield "transcript", [{"transcript": {"share": 0.5}}]
    if policy.summary is None:
        yield "summary", [{"summary": {}}, *_patterns(trial.needle, message)]
    else:
        larger = {"share": 0.3, "max_tokens": 2 * policy.summary.max_tokens}
        yield "summary", [*_patterns(trial.needle, message), {"summary": larger}]
    if policy.retrieval is None:
        yield "retrieval", [{"retrieval": {}}]
    elif "retrieval" in trial.snapshot.layers and trial.snapshot.layers["retrieval"].items:
        yield "retrieval", [{"retrieval": {"max_tokens": _rounded(2 * trial.snapshot.layers["retrieval"].tokens)}}]
    if policy.tool_results is None and (message.is_result or message.calls):
        yield "references", [{"tool_results": {}}]
    if message.is_result and (call := call_for(trial.thread, message)):
        kept = {"tool_results": {"tools": {call.name: {"keep": "always"}}}}
        yield "working_state", [kept if policy.working_state else kept | {"working_state": {}}]

    base: Json = {}
    if policy.window and policy.window.turns and policy.window.turns <= last.turn - message.turn:
        base = {"window": {"turns": last.turn - message.turn + 1}}
    if policy.window and policy.window.tokens and policy.window.tokens < last.total:
        base = _merged(base, {"window": {"tokens": _rounded(last.total)}})
    whole: Json = {}
    if policy.tool_results and message.is_result and (call := call_for(trial.thread, message)):
        rule = policy.tool_results.forming(call.name)
        if rule and (rule.fields or rule.template):
            base = _merged(base, {"tool_results": {"tools": {call.name: {"fields": [], "template": None}}}})
        if trial.snapshot.fates[message.position][0] != "dropped":
            whole = _merged(base, {"tool_results": {"tools": {call.name: {"shorten": False}}}})
    # A budget that holds the whole request is never cut, whatever cuts the earlier requests would have made.
    row = trial.snapshot.row
    added = sum(tokens for name, tokens in _sources(trial.snapshot).items() if name in (*_PAID_FOR[1:], "instructions"))
    budget = _rounded((row["tokens_history"] + added) * trial.snapshot.detail.ratio)
    roomy = base | {"budget": budget} if budget > policy.budget else {}
    yield "window", [setting for setting in (base, whole, roomy) if setting]


def _patterns(needle: Needle, message: Message) -> list[Json]:
    """A pattern for all texts of this form, so that the next order number is kept too."""
    found = needle.pattern.search(message.full_text)
    if found is None or len(found[0]) > _LONGEST_PATTERN:
        return []
    literal = re.escape(found[0]).replace("\\ ", " ").replace("\\-", "-")
    general = re.sub("[0-9]+", lambda digits: f"\\d{{{len(digits[0])}}}", literal)
    return [{"summary": {"patterns": {"kept": pattern}}} for pattern in dict.fromkeys([general, literal])]


def _sources(snapshot: Snapshot) -> dict[str, int]:
    return dict(loads(snapshot.row["sources"]))


def _rounded(tokens: float) -> int:
    """Up, to two figures, with a little to spare."""
    step = int(10 ** max(1, len(str(int(tokens))) - 2))
    return (int(tokens * 1.02) // step + 1) * step


def _merged(base: Json, changes: Json) -> Json:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
