"""Chooses a request's policy: the first route that matches, unless the session has reason to stay where it is."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from policies.routing.conditions import Request, matches
from policies.routing.mode import Mode
from policies.schema.policy import Policy
from policies.schema.routes import Rule
from policies.text.jsontext import digest
from policies.text.reasons import Explanation, because
from policies.thread.messages import Thread


class Route(Struct, frozen=True):
    policy: str
    reason: Explanation
    matched: tuple[str, ...] = ()
    mode: Mode | None = None
    """What the session is in afterwards. None leaves it as it was."""
    switched_from: str | None = None


class Router(Struct, frozen=True, dict=True):
    policies: Mapping[str, Policy]
    rules: Sequence[Rule]
    default: str
    cooldown: int

    def route(self, request: Request, mode: Mode | None) -> Route:
        (wanted, rule), thread = self._first_match(request), request.thread
        if not thread or thread[-1].turn_start < 0:
            return wanted
        turn, turn_id = thread[-1].turn, thread[thread[-1].turn_start].id
        afresh = Mode(wanted.policy, request.model, request.tools, turn_id, rule=rule)
        # Another model, or tools where there were none, is the client's own change of mode and not flapping.
        if (
            mode is None
            or self._is_withdrawn(mode, wanted)
            or (mode.model, mode.tools) != (request.model, request.tools)
        ):
            left = mode.policy if mode and mode.policy != wanted.policy else None
            return replace(wanted, mode=afresh, switched_from=left)

        stay = replace(mode, turn_id=turn_id)
        if mode.policy == wanted.policy:
            return replace(wanted, mode=replace(stay, rule=rule))
        if mode.turn_id == turn_id and not thread[-1].awaits_reply:
            return Route(mode.policy, because("in_tool_loop", wanted.reason, wanted.policy), wanted.matched, stay)
        cooling = mode.switched_at is not None and 0 <= turn - mode.switched_at < self.cooldown
        current, other = self.policies[mode.policy], self.policies[wanted.policy]
        moves_up = other.budget > current.budget and wanted.policy != mode.left
        if cooling and not moves_up and not _would_lose(current, other, thread):
            return Route(
                mode.policy,
                because("cooldown", wanted.reason, wanted.policy, mode.switched_at or 0),
                wanted.matched,
                stay,
            )
        return replace(wanted, mode=replace(afresh, switched_at=turn, left=mode.policy), switched_from=mode.policy)

    def _first_match(self, request: Request) -> tuple[Route, str]:
        """The route, and the hash of its rule."""
        for number, rule in enumerate(self.rules, 1):
            if (values := matches(rule.when, request)) is not None:
                reason = because("route_named", rule.name) if rule.name else because("route_numbered", number)
                return Route(rule.use, reason, tuple(values)), self._hashes[number - 1]
        return Route(self.default, because("default_policy")), self._hashes[-1]

    def _is_withdrawn(self, mode: Mode, wanted: Route) -> bool:
        """Whether the operator has removed or changed the route that led to a policy which is no longer wanted."""
        return mode.policy != wanted.policy and (mode.policy not in self.policies or mode.rule not in self._hashes)

    @cached_property
    def _hashes(self) -> list[str]:
        """Of each rule without its name, and then of the default."""
        written = [rule.model_dump_json(exclude={"name"}, exclude_none=True) for rule in self.rules]
        return [digest(text)[:8] for text in (*written, self.default)]


def _would_lose(current: Policy, wanted: Policy, thread: Thread) -> bool:
    """Whether staying would drop history that moving would keep, word for word or in a summary or search."""
    kept = _kept(current, thread)
    if kept >= thread[-1].total:
        return False
    memories = [(bool(p.summary or p.transcript), bool(p.retrieval)) for p in (current, wanted)]
    return _kept(wanted, thread) > kept or any(new and not old for old, new in zip(*memories, strict=True))


def _kept(policy: Policy, thread: Thread) -> int:
    """Roughly how many tokens of the thread the policy's window is sure to hold."""
    last, window = thread[-1], policy.window
    if window is None:
        return last.total
    kept = min(last.total, policy.budget // 2, window.tokens or last.total)
    return min(kept, last.total * window.turns // last.turn) if window.turns else kept
