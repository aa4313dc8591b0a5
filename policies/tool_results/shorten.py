"""Shortens a tool's result in the way that suits its kind: JSON by its shape, and other text by its lines."""

from collections.abc import Sequence

from policies.text.fitting import largest
from policies.text.tokens import Count
from policies.tool_results.excerpts import Excerpts
from policies.tool_results.json_values import Shapes
from policies.tool_results.kinds import parsed


def by_kind(
    text: str, tokens: int, count: Count, sought: Sequence[str], topic: frozenset[str], words: Sequence[str] = ()
) -> str:
    if (value := parsed(text)) is not None:
        return largest(Shapes(value, sought, topic, words).at, 8, tokens, count)
    return largest(Excerpts(text, sought, topic, words).within, 2 * tokens, tokens, count)
