"""What input costs once a provider's prompt cache is counted. The planner, `stats`, replay and `tune` all use this."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from msgspec import Struct

_LOOK_BACK = 20
"""A mark finds a stored prefix that ends at its own block or at one of the 19 before it."""
_MOST_STORED, _MOST_OLDER = 12, 3
"""How many prefixes are remembered of the last request, and of those before it."""


class BilledTokens(Struct, frozen=True):
    fresh: int = 0
    """Written to the cache."""
    cached: int = 0
    output: int = 0
    plain: int = 0
    """Neither read from the cache nor written to it."""

    def __add__(self, other: "BilledTokens") -> "BilledTokens":
        return BilledTokens(
            self.fresh + other.fresh, self.cached + other.cached, self.output + other.output, self.plain + other.plain
        )

    @property
    def input(self) -> int:
        return self.fresh + self.cached + self.plain


class Rates(Struct, frozen=True):
    """The price of each kind of `BilledTokens`. The defaults are typical multiples of a provider's plain price."""

    fresh: float = 1.25
    cached: float = 0.1
    output: float = 5.0
    plain: float = 1.0

    def cost(self, usage: BilledTokens) -> float:
        sent = self.fresh * usage.fresh + self.cached * usage.cached + self.plain * usage.plain
        return sent + self.output * usage.output


class CacheTerms(Struct, frozen=True):
    shortest: int = 1024
    """The fewest tokens that a cached prefix has."""
    lifetime: float = 300

    def outlasts(self, pause: float) -> bool:
        """Whether the cache still holds a session after so many seconds without a request."""
        return pause <= self.lifetime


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


class Prefix(Struct, frozen=True, gc=False):
    """The start of a prompt, up to the end of one of its blocks."""

    position: int
    """That of the thread's message in which it ends, or -1 before the first."""
    key: int
    """A hash of all that it holds."""
    tokens: int
    blocks: int
    is_marked: bool = False
    """It ends at a cache mark. Where a provider needs no marks, it ends where a later prompt may part from this one."""


class Reuse(Struct, frozen=True):
    """What the cache can do for one prompt."""

    tokens: int
    reusable: int
    """The start of it that an earlier request has stored."""
    stored: int
    """The start of it that the cache holds afterwards."""

    def billed(self, *, is_warm: bool) -> BilledTokens:
        cached = self.reusable if is_warm else 0
        written = max(self.stored - cached, 0)
        return BilledTokens(written, cached, plain=self.tokens - cached - written)

    def extended(self, tokens: int) -> BilledTokens:
        """The bill for sending it again at once with so many tokens after it, as a round of the recall tool does."""
        return BilledTokens(cached=self.stored, plain=self.tokens + tokens - self.stored)


class PromptCache(Struct, frozen=True, array_like=True):
    """What a provider's cache holds of one session, for as long as `CacheTerms.outlasts` its pauses."""

    held: tuple[tuple[int, int], ...] = ()
    """The position and the key of each prefix, the newest and longest first."""

    def send(self, prefixes: Sequence[Prefix], terms: CacheTerms, *, needs_marks: bool) -> tuple[Reuse, "PromptCache"]:
        """`prefixes` are in order, and the last is the whole prompt. They include those at the positions in `held`."""
        keys = {key for _, key in self.held}
        marked = [prefix for prefix in prefixes if prefix.is_marked and prefix.tokens >= terms.shortest]
        found = [prefix for prefix in prefixes if prefix.key in keys]
        if needs_marks:
            ends = [mark.blocks for mark in marked]
            found = [prefix for prefix in found if _is_in_reach(prefix.blocks, ends)]
        reuse = Reuse(prefixes[-1].tokens, found[-1].tokens if found else 0, marked[-1].tokens if marked else 0)
        # The first two are the tools and the system prompt, which outlive every cut.
        kept = [*marked[:2], *marked[2:][2 - _MOST_STORED :]]
        new = [(prefix.position, prefix.key) for prefix in reversed(kept)]
        older = [entry for entry in self.held if entry not in new]
        return reuse, PromptCache((*new, *older[:_MOST_OLDER]))


def _is_in_reach(block: int, marks: Sequence[int]) -> bool:
    following = bisect_left(marks, block)
    return following < len(marks) and marks[following] - block < _LOOK_BACK
