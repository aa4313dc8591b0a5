"""Warnings about a config that is valid and will hurt."""

from collections.abc import Iterator
from difflib import get_close_matches

from gateway.config.document import Place
from gateway.config.loader import Config
from policies.layers.base import Layer
from policies.layers.guard import Guarded
from policies.layers.registry import layers_of, overrides
from policies.planner.budget import is_cramped
from policies.routing.reachability import covers, why_impossible
from policies.schema.policy import Policy

_AN_AGENTS_PROMPT = 12_000


def advice_on(config: Config) -> list[str]:
    found = [*_on_routes(config), *_on_collections(config)]
    for name in config.document.values.get("policies", ()):
        found += [(("policies", name, *place), problem) for place, problem in _on_policy(config.router.policies[name])]
    return [config.document.at(place, problem) for place, problem in found]


def notes_on(config: Config) -> list[str]:
    """What may hurt, depending on the clients."""
    problem = f"leaves little beside a coding agent's prompt and tools, which take {_AN_AGENTS_PROMPT:,} tokens or more"
    return [
        config.document.at(("policies", name, "budget"), f"{problem}. `history_budget` leaves them out.")
        for name in config.document.values.get("policies", ())
        if (policy := config.router.policies[name]).has_ceiling
        and policy.tool_results
        and policy.tool_results.keeps
        and is_cramped(policy.budget, _AN_AGENTS_PROMPT)
    ]


def _on_routes(config: Config) -> Iterator[tuple[Place, str]]:
    rules, tenants = config.settings.routes, list(config.settings.keys)
    for n, rule in enumerate(rules):
        earlier = next((m for m, other in enumerate(rules[:n]) if covers(other.when, rule.when)), None)
        if reason := why_impossible(rule.when, tenants):
            yield ("routes", n), f"can never match: {reason}."
        elif earlier is not None:
            yield ("routes", n), f"can never match: route {earlier + 1} takes all its requests first. Move it up."


def _on_collections(config: Config) -> Iterator[tuple[Place, str]]:
    for name, collection in config.settings.collections.items():
        for tenant in collection.tenants or ():
            if tenant not in config.settings.keys and not tenant.startswith("key-"):
                yield ("collections", name, "tenants"), f'"{tenant}" is not a name in `keys`, so it lets nobody in.'


def _on_policy(policy: Policy) -> Iterator[tuple[Place, str]]:
    yield from _on_own_layers(policy)
    window, fallback = policy.window, policy.fallback
    if (total := sum(policy.shares.values())) > 1.001:
        listed = ", ".join(f"{name} {share:.0%}" for name, share in policy.shares.items() if share)
        yield (), f"the shares come to {total:.0%} ({listed}), so those of low priority will not get theirs."
    if policy.budget < 200:
        yield (
            ("budget" if policy.has_ceiling else "history_budget",),
            f"is {policy.budget} tokens, which holds no conversation. Did you mean {policy.budget}k?",
        )
    keeps = policy.tool_results and policy.tool_results.keeps
    if keeps and policy.working_state is None:
        yield ("working_state",), "is off, so the `keep` rules of tools do nothing. Add `working_state: {}`."
    if policy.instructions and policy.has_ceiling and is_cramped(policy.budget, len(policy.instructions.text) // 4):
        yield ("instructions",), "take most of the budget, so cuts will come often. Raise `budget`."
    for name in ("summary", "profile"):
        if policy.shares.get(name) == 0:
            yield (name,), "has no share of the budget left, so it will be empty. Give it a `share`."
    if window and window.turns and window.turns > 2 and not window.slack:
        problem = "slides on every turn, so the provider's cache never holds, which can cost more than no cut at all"
        yield ("window", "turns"), f"{problem}. Add `slack: {window.turns}`."
    if window and window.slack and not window.turns:
        yield ("window", "slack"), "does nothing without `turns`."
    if window and window.low_water > 0.85:
        yield ("window", "low_water"), "frees so little that nearly every turn cuts and breaks the cache. Try 50%."
    if policy.placement == "system" and (policy.retrieval or policy.knowledge):
        yield ("placement",), "`system` changes the start of the prompt on every turn, so the cache never holds."
    if window is None and (idle := _after_a_cut(policy)):
        yield ("window",), f"is off, so nothing is cut and {' and '.join(sorted(idle))} will never be used."
    if fallback and fallback.min_logprob is not None and not policy.request.extra.get("logprobs"):
        yield (
            ("fallback", "min_logprob"),
            "works only if clients ask for logprobs. Add `request: {extra: {logprobs: true}}`.",
        )
    if policy.idle_timeout and policy.history == "client":
        yield ("idle_timeout",), "does nothing with `history: client`."
    if (
        policy.profile
        and policy.profile.method == "rules"
        and policy.profile.fields.keys() - {"identity", "preferences"}
    ):
        yield ("profile", "fields"), "rules cannot fill fields of your own. Leave out `method: rules`."


def _on_own_layers(policy: Policy) -> Iterator[tuple[Place, str]]:
    """Python takes a misspelled attribute for a new one."""
    interface = {name for name in vars(Layer) if not name.startswith("_")}
    for layer in layers_of(policy).all:
        if not isinstance(layer, Guarded):
            continue
        written = vars(type(layer.inner)).keys()
        for name in sorted(name for name in written - interface if not name.startswith("_")):
            for meant in get_close_matches(name, interface - written, n=1, cutoff=0.85):
                yield ("layers", layer.name), f"has `{name}`, which the gateway does not read. Did you mean `{meant}`?"


def _after_a_cut(policy: Policy) -> list[str]:
    """The layers that have nothing to do until something is cut."""
    layers = (layer for layer in layers_of(policy).all if not overrides(layer, "form"))
    return [layer.name for layer in layers if layer.lasts == "cut" or (layer.lasts == "turn" and layer.quotes_thread)]
