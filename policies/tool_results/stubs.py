"""What stands in for an old tool result."""

from policies.dialects.content import ToolResult
from policies.text.tokens import Count, clip
from policies.tool_results.excerpts import errors_in
from policies.tool_results.kinds import failure, has_failed, parsed
from policies.tool_results.names import best_first, labelled_ids, names_in, names_in_json, pick

_FEWEST, _MOST = 40, 120
"""The tokens that a stub has for names, or for errors: a quarter of the result's, within these limits."""


def stub(result: ToolResult, tokens: int, count: Count, topic: frozenset[str], number: int = 0) -> str:
    """One line for a result of `tokens`. A result that is about as short as that is returned as it is."""
    text, value = result.text, parsed(result.text)
    room = min(max(tokens // 4, _FEWEST), _MOST)
    names = names_in(text) if value is None else names_in_json(value)
    said = [f"Old result removed{f' (message {number})' if number else ''}"]
    error = failure(text, value)
    details = errors_in(text) if has_failed(result) and (value is None or "\\n" in text) else []
    if details:
        # The rest of a failed run names what went well, which would read as the cause.
        names = names_in("".join(details))
    if error or has_failed(result):
        lines = (clip(" ".join(line[: 8 * _FEWEST].split()), _FEWEST, count) for line in [error, *details[:_FEWEST]])
        report = " | ".join(dict.fromkeys(filter(None, lines))) or " ".join(text[: 8 * _FEWEST].split())
        said.append(f"It was an error: {clip(report, _MOST if details else _FEWEST, count)}")
    if value is None and (ids := labelled_ids(text)):
        said.append(f"It gave: {', '.join(ids)}")
    lead = ". ".join(said)
    kept = set(pick((name for name in best_first(names, topic) if name not in lead), room, count))
    # The names keep their order, in which a record's values belong together.
    line = f"[{lead}. It named: {' '.join(name for name in names if name in kept)}]" if kept else f"[{lead}]"
    is_short = len(text) <= 8 * _MOST and count(text) <= count(line) + _FEWEST
    return text if is_short else line
