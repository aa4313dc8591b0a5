"""Reads a config whole, or not at all."""

from pathlib import Path

from msgspec import Struct
from pydantic import ValidationError

from gateway.config.document import YamlFile
from gateway.config.inheritance import resolve_policies
from gateway.config.schema import ConfigFile
from gateway.config.source import Source
from gateway.config.validation import unknown, validated
from gateway.core.errors import OperatorError
from policies.routing.router import Router
from policies.schema.policy import Policy
from policies.schema.routes import Condition, Rule
from policies.text.jsontext import digest


class Config(Struct, frozen=True):
    settings: ConfigFile
    router: Router
    store: str
    """The store's URL, with any path made absolute."""
    version: str
    document: YamlFile
    folder: Path
    """What relative paths are relative to."""
    tenant: str = ""
    """If set, every caller is this tenant, whatever its credential."""


def load(source: Source) -> Config:
    return build(source, source.read())


def build(source: Source, data: bytes | None) -> Config:
    """`data` is what `source.read` gave."""
    document = source.document(data)
    settings = validated(ConfigFile, {**document.values, "policies": {}}, document)
    policies = resolve_policies(document)
    if any(policy.layers or policy.wording for policy in policies.values()):
        # Only a config that needs the layers pays for importing them.
        from gateway.config.own_layers import check_layers

        check_layers(policies, document, source.folder)
    if source.budget is not None:
        policies = {name: _with_budget(policy, source.budget) for name, policy in policies.items()}
    named: dict[tuple[str | int, ...], str | None] = {
        ("default_policy",): settings.default_policy,
        **{("routes", n, "use"): rule.use for n, rule in enumerate(settings.routes)},
        **{("policies", name, "fallback", "policy"): p.fallback.policy for name, p in policies.items() if p.fallback},
    }
    for place, name in named.items():
        if name is not None and name not in policies:
            raise document.error(place, unknown("policy", name, policies))
    owners: dict[str, str] = {}
    for tenant, keys in settings.keys.items():
        for key in keys:
            if owners.setdefault(key, tenant) != tenant:
                raise document.error(("keys", tenant), f'has the same key as "{owners[key]}". Give each its own.')

    rules = settings.routes
    if settings.default_policy is None:
        rules = (*rules, Rule(name="declares tools", when=Condition(tools=True), use="agent"))
    router = Router(policies, rules, settings.default_policy or "hybrid", settings.routing.cooldown)
    version = digest(data)[:8] if data else "built-in"
    return Config(settings, router, source.store_url(document), version, document, source.folder)


def _with_budget(policy: Policy, budget: str) -> Policy:
    try:
        return Policy.model_validate(policy.model_dump(exclude_unset=True) | {"budget": budget})
    except ValidationError:
        raise OperatorError("--budget must be a number of tokens, such as 8000 or 8k.") from None
