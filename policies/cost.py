"""What input costs once a provider's prompt cache is counted. A shorter request is not always a cheaper one."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import Struct


class BilledTokens(Struct, frozen=True):
    fresh: int = 0
    cached: int = 0
    output: int = 0

    def __add__(self, other: "BilledTokens") -> "BilledTokens":
        return BilledTokens(self.fresh + other.fresh, self.cached + other.cached, self.output + other.output)


class Rates(Struct, frozen=True):
    """The price of one token. The defaults are typical multiples of a provider's plain input price."""

    fresh: float = 1.25
    """Whatever is not read from the cache is taken to be written to it."""
    cached: float = 0.1
    output: float = 5.0

    def cost(self, usage: BilledTokens) -> float:
        return self.fresh * usage.fresh + self.cached * usage.cached + self.output * usage.output


class CacheTerms(Struct, frozen=True):
    shortest: int = 1024
    """The fewest tokens that a cached prefix has."""
    lifetime: float = 300


USUAL_TERMS = CacheTerms()


class CacheState(Struct, frozen=True):
    """What the planner knows of the provider's prices, and of what its cache holds of this session."""

    tiers: Mapping[int, Rates] = {}
    """Each under the tokens above which it holds for the whole request. Empty: the typical rates."""
    terms: CacheTerms = USUAL_TERMS
    has_expired: bool = False
    """The session's last request is too old to be cached, or went to another model."""
    needs_marks: bool = False
    """The provider caches only at marks, which stand between the parts of a message."""

    def rates(self, prompt: int) -> Rates:
        return self.tiers.get(max((above for above in self.tiers if prompt > above), default=0), Rates())


@dataclass(slots=True)
class PromptCache:
    """Serves the longest run of whole messages that began a recent request, if that run is long enough."""

    _used: dict[int, float] = field(default_factory=dict)
    """When each prefix was last sent, by its hash."""

    def send(self, parts: Iterable[tuple[Hashable, int]], at: float, terms: CacheTerms = USUAL_TERMS) -> BilledTokens:
        """`parts` are the prompt's pieces in order, each as what it says and its tokens."""
        prefix = total = cached = 0
        for content, tokens in parts:
            prefix, total = hash((prefix, content)), total + tokens
            if (used := self._used.get(prefix)) is not None and at - used <= terms.lifetime:
                cached = total
            self._used[prefix] = at
        cached = cached if cached >= terms.shortest else 0
        return BilledTokens(total - cached, cached)
