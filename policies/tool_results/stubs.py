"""What stands in for an old tool result or an old image."""

from policies.text.tokens import Count, clip
from policies.tool_results.kinds import failure, parsed
from policies.tool_results.names import best_first, names_in, names_in_json, pick

_FEWEST, _MOST = 40, 120
_ERROR = 40


def stub(text: str, tokens: int, count: Count, topic: frozenset[str], *, failed: bool = False, number: int = 0) -> str:
    """One line for a result of `tokens`. Its names keep their order, in which a record's values belong together."""
    value = parsed(text)
    names = names_in(text) if value is None else names_in_json(value)
    error = " ".join((failure(text, value) or (text if failed else ""))[: 8 * _ERROR].split())
    lead = f"[Old result removed{f' (message {number})' if number else ''}"
    lead += f". It was an error: {clip(error, _ERROR, count)}" if error else ""
    ranked = (name for name in best_first(names, topic) if name not in lead)
    kept = set(pick(ranked, min(max(tokens // 4, _FEWEST), _MOST), count))
    return f"{lead}. It named: {' '.join(name for name in names if name in kept)}]" if kept else f"{lead}]"
