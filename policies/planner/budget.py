"""How many tokens a request may take, and how they are divided among the layers."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from policies.dialects.base import RequestOptions
from policies.text.reasons import Explanation, because
from policies.thread.messages import Thread
from policies.thread.steps import step_of

if TYPE_CHECKING:
    from policies.schema.policy import Policy

USABLE_SHARE = 0.8
_DEFAULT_RESERVE = 1024
MISCOUNT = 1.15
"""A model's count and ours may differ by this factor, before its calibration is known."""
_MARGIN = 32
_ROOMY = 16_000
_USUAL_WINDOW = 128_000
"""Where a model's window is not known, documents are kept as if it were this large."""
_MORE_DOCUMENTS = 3
"""All of a user's documents together may take this many times the budget for history. The newest may take more."""

WindowSource = Literal["config", "upstream", "table", "overflow", "log"]


class ModelLimit(Struct, frozen=True):
    context_window: int | None = None
    source: WindowSource = "config"
    """Where the window was found."""
    usable: float = USABLE_SHARE
    ratio: float = 1.0
    """The model's tokens for each of ours."""
    too_much: int | None = None
    """The size of a prompt of this session that the provider refused without stating its limit."""
    drops_reasoning: bool = False
    """The provider's counts show that it leaves out the reasoning of earlier turns."""


class Budget(Struct, frozen=True):
    tokens: int
    reason: Explanation
    limit: ModelLimit
    documents: frozenset[int] = frozenset()
    """The positions of the user's documents that stay through every cut, and of the replies that ended their turns."""

    @property
    def counted(self) -> int:
        """The budget in the tokens that the gateway counts."""
        return int(self.tokens / self.limit.ratio)


def budget_for(
    policy: "Policy", limit: ModelLimit, output_limit: int = 0, thread: Thread = (), prompt: int = 0
) -> Budget:
    """A written budget is a ceiling. A default one is for history, so `prompt` and documents come on top of it.

    `prompt` is the tokens of the system prompt and the tools.
    """
    reserve = output_limit or _DEFAULT_RESERVE
    if limit.context_window and reserve > limit.context_window // 2:
        # Some clients ask for as much as any model can write. `fitted_output_limit` lowers that to what is left.
        reserve = limit.context_window // 4
    if policy.has_ceiling:
        return _within(policy.budget, because("policy_budget"), limit, reserve)

    most = _within(limit.context_window or max(_USUAL_WINDOW, policy.budget), "", limit, reserve).counted
    spare = most - prompt - min(policy.budget, most - prompt) // 2
    document_tokens, kept = (
        _documents(thread, spare, _MORE_DOCUMENTS * policy.budget) if policy.window else (0, frozenset())
    )
    extra = int((prompt + document_tokens) * limit.ratio)
    reason = because("stretched_budget", policy.budget, extra)
    budget = _within(policy.budget + extra, reason if extra else because("policy_budget"), limit, reserve)
    window = policy.window
    return replace(budget, documents=kept) if kept and window and not (window.turns or window.tokens) else budget


def is_cramped(budget: int, prompt: int) -> bool:
    """Whether the system prompt and the tools leave so little that cuts come every few steps."""
    return budget - prompt < min(prompt // 2, _ROOMY)


def fitted_output_limit(options: RequestOptions, limit: ModelLimit, prompt: int) -> int | None:
    """What a limit of over half the window must be lowered to, beside `prompt`. None if it may stay."""
    asked, window = options.output_limit, limit.context_window
    if not window or asked <= window // 2:
        return None
    left = max(window - int(prompt * limit.ratio * MISCOUNT) - _MARGIN, window // 8)
    return left if options.thinking_budget < left < asked else None


def _documents(thread: Thread, spare: int, most: int) -> tuple[int, frozenset[int]]:
    """The tokens that the user's documents need, and those that fit in `spare`, newest first.

    Older ones are added only up to `most`, since some agents send every large tool result as a user message.
    """
    wanted, kept = 0, set[int]()
    position = thread[-1].document if thread else -1
    while position >= 0:
        # The reply that ended the turn stays too, so that users and the assistant still take turns.
        end = bisect_right(thread, position, key=attrgetter("turn_start")) - 1
        last = thread[end] if end < len(thread) - 1 else thread[position]
        group = {at: thread[at].tokens for at in (position, *step_of(thread, last.position))}
        if wanted and wanted + sum(group.values()) > most:
            break
        wanted += sum(group.values())
        if wanted <= spare and (last.opens_turn or (last.role == "assistant" and not last.pending_calls)):
            kept.update(group)
        position = thread[position - 1].document if position else -1
    return wanted, frozenset(kept)


@lru_cache
def _within(budget: int, reason: Explanation, limit: ModelLimit, reserve: int) -> Budget:
    if limit.too_much and (smaller := int(USABLE_SHARE * limit.too_much)) < budget:
        budget, reason = smaller, because("refused_as_too_long", USABLE_SHARE, limit.too_much)
    if limit.context_window is None:
        return Budget(budget, because("window_unknown", reason), limit)
    window = because("model_window", limit.context_window, because(f"source.{limit.source}"))
    tokens, reason = min(
        (budget, reason),
        (int(limit.usable * limit.context_window), because("share_of", limit.usable, window)),
        (
            max(limit.context_window - reserve - _MARGIN, 1),
            because("less_reply", window, reserve),
        ),
        key=lambda bound: bound[0],
    )
    return Budget(tokens, reason, limit)


def divide(room: int, wanted: Mapping[str, int], shares: Mapping[str, int]) -> dict[str, int]:
    """Each gets what it wants up to its share, then more while any is left. `wanted` is in order of priority."""
    given = dict.fromkeys(wanted, 0)
    for ceilings in (shares, wanted):
        for name, tokens in wanted.items():
            more = max(0, min(min(tokens, ceilings[name]) - given[name], room))
            given[name] += more
            room -= more
    return given
