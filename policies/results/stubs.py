"""What stands in for an old tool result or an old image."""

from policies.jsontext import Json
from policies.messages import is_text
from policies.results.names import best_first, names_in, names_in_json, pick
from policies.results.reading import failure, parsed
from policies.tokens import Count, clip

_FEWEST, _MOST = 40, 120
_ERROR = 40


def stub(text: str, tokens: int, count: Count, topic: frozenset[str], *, failed: bool = False) -> str:
    """One line for a result of `tokens`. Its names keep their order, in which a record's values belong together."""
    value = parsed(text)
    names = names_in(text) if value is None else names_in_json(value)
    error = " ".join((failure(text, value) or (text if failed else ""))[: 8 * _ERROR].split())
    lead = f"[Old result removed. It was an error: {clip(error, _ERROR, count)}" if error else "[Old result removed"
    ranked = (name for name in best_first(names, topic) if name not in lead)
    kept = set(pick(ranked, min(max(tokens // 4, _FEWEST), _MOST), count))
    return f"{lead}. It named: {' '.join(name for name in names if name in kept)}]" if kept else f"{lead}]"


def without_media(raw: Json) -> Json:
    """Each image, sound or file becomes a marker in its place. Other parts, such as signed thinking, stay."""
    parts = [_marker(part) for part in raw["content"]]
    return raw if parts == raw["content"] else {**raw, "content": parts}


def _marker(part: Json) -> Json:
    kind = "" if is_text(part) else str(part.get("type"))
    medium = next((name for name in ("image", "audio", "video", "file", "document") if name in kind), None)
    if medium is None:
        return part
    detail = part.get(kind)
    name = detail.get("filename") or detail.get("url") if isinstance(detail, dict) else detail
    named = isinstance(name, str) and len(name) <= 120 and not name.startswith("data:")
    marker = {"type": "text", "text": f"[{medium} removed: {name}]" if named else f"[{medium} removed]"}
    return marker | {key: part[key] for key in ("cache_control",) if key in part}
