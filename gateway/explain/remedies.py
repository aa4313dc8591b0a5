"""Which setting would have kept a text. None is offered unless the planner then sends the text.

It must do so for the request in question, and again once the conversation has grown by twenty more turns.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice, pairwise

import yaml
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.explain.findings import Finding, places
from gateway.explain.needle import Needle
from gateway.explain.visibility import source_name
from gateway.snapshots.snapshot import Snapshot
from gateway.upstreams.target import target_for
from policies.layers.plan_input import PlanInput
from policies.layers.registry import layers_of, overrides
from policies.planner.budget import Budget, ModelLimit, budget_for
from policies.planner.plan import may_be_cut, plan
from policies.retrieval.index import HistoryIndex, Recall
from policies.schema.policy import Policy, merged
from policies.text.jsontext import Json, loads
from policies.text.reasons import because
from policies.text.tokens import Count
from policies.thread.checkpoint import key_of
from policies.thread.messages import Message, Thread, extend
from policies.thread.steps import call_for, may_cut_before

_LONGEST_PATTERN = 80
_LEAST_REPLY = 4000
_AHEAD = 20
"""Turns, or steps of a tool loop."""
_PROVISOS = {"window": because("outgrown", _AHEAD), "retrieval": because("only_when_asked")}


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
        return [Finding("fix", "config", because("config_changed", name, places(through)), id)]
    for layer, settings in _candidates(trial, message):
        if setting := next((setting for setting in settings if layer in trial.through(setting)), None):
            written = yaml.safe_dump(setting, default_flow_style=True, allow_unicode=True, width=10**6).strip()[1:-1]
            text = because("setting_would_send", written, name, places([layer]))
            text = because("sentences", text, _PROVISOS[layer]) if layer in _PROVISOS else text
            found.append(Finding("fix", layer, text, id, setting=setting))
    if (most := trial.budget({"budget": 10**9})).tokens < trial.needed and not any(f.code == "window" for f in found):
        text = because("budget_capped", most.tokens, most.reason, trial.needed)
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
    later: list[Message] = field(init=False)
    """The same with more turns before its newest."""
    _recalls: dict[int, Recall] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.thread = extend((), self.snapshot.thread, self.count, self.snapshot.dialect)
        self.later = _grown(self.thread, self.needle, self.count)

    @property
    def outside(self) -> set[str]:
        """The layers whose text does not come from the thread, or that would need I/O. They keep the size they had."""
        recorded = {name for name, layer in self.snapshot.layers.items() if not layer.quotes_thread}
        return recorded | {
            layer.name
            for layer in layers_of(self.policy).all
            if not layer.quotes_thread or (layer.name in self.policy.layers and overrides(layer, "gather"))
        }

    @property
    def needed(self) -> int:
        """The budget that holds all of the later thread, in the model's tokens."""
        added = sum(n for name, n in _sources(self.snapshot).items() if name in self.outside)
        growth = self.later[-1].total - self.thread[-1].total
        return _rounded((self.snapshot.row["tokens_history"] + growth + added) * self.snapshot.detail.ratio)

    def budget(self, setting: Json, thread: Thread = ()) -> Budget:
        detail, model = self.snapshot.detail, target_for(self.config.settings, self.snapshot.row["model"]).settings
        limit = ModelLimit(model.context_window or detail.window, "log", model.usable_share, detail.ratio)
        prompt, policy = sum(_sources(self.snapshot).get(n, 0) for n in ("system", "tools")), self._changed(setting)
        asked = (
            policy.request.max_tokens or self.snapshot.dialect.requests.options(self.snapshot.sent or {}).output_limit
        )
        return budget_for(policy, limit, asked, thread, prompt)

    def through(self, setting: Json) -> list[str]:
        """The layers that send the text now and later."""
        now = self._through(setting, self.thread)
        return [layer for layer in dict.fromkeys(self._through(setting, self.later)) if layer in now] if now else []

    def _through(self, setting: Json, thread: Thread) -> list[str]:
        snapshot, policy = self.snapshot, self._changed(setting)
        sources, budget = _sources(snapshot), self.budget(setting, thread)
        inputs = PlanInput(
            policy,
            budget.counted,
            self.count,
            thread,
            extend((), snapshot.system, self.count, snapshot.dialect),
            sum(sources.get(name, 0) for name in ("tools", *self.outside)),
            failed=dict.fromkeys(self.outside, "it is counted with the tools"),
            struck=self.struck,
            dates=dict.fromkeys((message.id for message in thread), float(snapshot.row["at"])),
            repeated="repeated" in snapshot.row["flags"],
            user_documents=budget.documents,
        )
        if policy.retrieval and may_be_cut(inputs):
            if len(thread) not in self._recalls:
                self._recalls[len(thread)] = HistoryIndex().search(thread)
            inputs = replace(inputs, gathered={"retrieval": self._recalls[len(thread)]})
        planned = plan(inputs)
        window = planned.window
        kept_for = {
            step.position: section.layer for section in planned.sections for step in section.steps if step.tokens
        }
        holding = (message for message in window.messages if self.needle.is_in_message(window.content(message)))
        return [source_name(kept_for.get(message.position, "window")) for message in holding] + [
            source_name(section.layer)
            for section in planned.sections
            if any(item.span and self.needle.is_in(section.text[slice(*item.span)]) for item in section.items)
        ]

    def _changed(self, setting: Json) -> Policy:
        return Policy.model_validate(merged(self.policy.model_dump(exclude_unset=True), setting))


def _grown(thread: list[Message], needle: Needle, count: Count) -> list[Message]:
    """The newest turns that lack the text stand in for those to come. In a tool loop, the newest steps do."""
    in_loop = not thread[-1].awaits_reply
    starts = [m.position for m in thread if (may_cut_before(m) and not m.opens_turn if in_loop else m.opens_turn)]
    units = [thread[start:end] for start, end in pairwise(starts[-_AHEAD - 1 :])]
    if not (units := [unit for unit in units if not any(needle.is_in_message(message.content) for message in unit)]):
        return thread
    more = (message.raw for unit in islice(cycle(units), _AHEAD) for message in unit)
    return extend(thread[: starts[-1]], [*more, *(message.raw for message in thread[starts[-1] :])], count)


def _candidates(trial: _Trial, message: Message) -> Iterator[tuple[str, list[Json]]]:
    """For each layer, the settings to try, the smallest change first."""
    policy, last = trial.policy, trial.later[-1]
    if policy.transcript is None:
        yield "transcript", [{"transcript": {}}, {"transcript": {"share": 0.5}}]
    elif message.opens_turn:
        yield "transcript", [{"transcript": {"share": 0.5}}]
    if policy.summary is None:
        # A trial calls no model, so only a pattern can put the words into the summary.
        by_rules = {"summary": {"method": "rules"}}
        yield "summary", [merged(by_rules, setting) for setting in _patterns(trial.needle, message)]
    else:
        larger = ({"share": 0.3}, {"share": 0.3, "max_tokens": 2 * policy.summary.max_tokens})
        yield "summary", [*_patterns(trial.needle, message), *({"summary": setting} for setting in larger)]
    if policy.retrieval is None:
        yield "retrieval", [{"retrieval": {}}]
    elif "retrieval" in trial.snapshot.layers and trial.snapshot.layers["retrieval"].items:
        yield "retrieval", [{"retrieval": {"max_tokens": _rounded(2 * trial.snapshot.layers["retrieval"].tokens)}}]
    if policy.tool_results is None and (message.is_result or message.calls):
        yield "references", [{"tool_results": {}}]
    if message.is_result and (call := call_for(trial.thread, message)):
        kept = {"tool_results": {"tools": {call.name: {"keep": "always"}}}}
        yield "working_state", [kept if policy.working_state else kept | {"working_state": {}}]
    for name in (name for name, own in policy.layers.items() if own and name not in trial.outside):
        yield name, [{"layers": {name: {"share": share}}} for share in (0.3, 0.5)]

    base: Json = {}
    if policy.window and policy.window.turns and policy.window.turns <= last.turn - message.turn:
        base = {"window": {"turns": last.turn - message.turn + 1}}
    if policy.window and policy.window.tokens and policy.window.tokens < last.total:
        base = merged(base, {"window": {"tokens": _rounded(last.total)}})
    whole: Json = {}
    if policy.tool_results and message.is_result and (call := call_for(trial.thread, message)):
        rule = policy.tool_results.forming(call.name)
        if rule and (rule.fields or rule.template):
            base = merged(base, {"tool_results": {"tools": {call.name: {"fields": [], "template": None}}}})
        if trial.snapshot.fates[message.position][0] != "dropped":
            whole = merged(base, {"tool_results": {"tools": {call.name: {"shorten": False}}}})
    # A budget that holds the whole request is never cut, whatever cuts the earlier requests would have made.
    roomy = base | {"budget": trial.needed} if trial.needed > policy.budget else {}
    left = (trial.snapshot.detail.window or 0) - trial.needed - _LEAST_REPLY
    # A client that asks for a very long reply has that much of the window set aside.
    briefer = roomy | {"request": {"max_tokens": left // 1000 * 1000}} if roomy and left >= _LEAST_REPLY else {}
    yield "window", [setting for setting in (base, whole, roomy, briefer) if setting]


def _patterns(needle: Needle, message: Message) -> list[Json]:
    """A pattern for all texts of this form, so that the next order number is kept too."""
    found = needle.pattern.search(message.full_text)
    if found is None or len(found[0]) > _LONGEST_PATTERN:
        return []
    literal = re.escape(found[0]).replace("\\ ", " ").replace("\\-", "-")
    general = re.sub("[0-9]+", lambda digits: f"\\d{{{len(digits[0])}}}", literal)
    # A name of its own, so that it does not replace a pattern that was suggested for another text.
    name = "like_" + (re.sub(r"\W+", "_", found[0])[:24].strip("_") or key_of(found[0]))
    return [{"summary": {"patterns": {name: pattern}}} for pattern in dict.fromkeys([general, literal])]


def _sources(snapshot: Snapshot) -> dict[str, int]:
    return dict(loads(snapshot.row["sources"]))


def _rounded(tokens: float) -> int:
    """Up, to two figures, with a little to spare."""
    step = int(10 ** max(1, len(str(int(tokens))) - 2))
    return (int(tokens * 1.02) // step + 1) * step
