"""Reads the fields that all dialects have. A value of the wrong type counts as missing, unless it is being checked."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from policies.dialects.base import MAX_NESTING, InvalidRequest
from policies.text.jsontext import Json, deeper_than, dumps, loads

TOO_DEEP = f"The body is nested more than {MAX_NESTING} levels deep."
SYSTEM_ROLES = ("system", "developer")
MESSAGE_FRAMING, CALL_FRAMING = 4, 8
_LONGEST_NAME = 256
_NOT_WORDS = r"(?:\w+_)?(?:type|id)|status|encrypted_\w+|cache_control|citations|caller"
_CHARACTERS_A_SEALED_TOKEN = 6
"""Encrypted text is about half as long again as the text itself, at four characters a token."""


def check_body(body: Json, field: str, messages: Any, *, may_be_empty: bool = False) -> None:
    """`messages` is what the body has in `field`."""
    model = body.get("model") or ""
    if not isinstance(messages, list) or not (messages or may_be_empty):
        raise InvalidRequest(f'"{field}" must be a list of at least one message.', field)
    if set(map(type, messages)) - {dict}:
        wrong = next(n for n, message in enumerate(messages) if not isinstance(message, dict))
        raise InvalidRequest(f"{field}[{wrong}] must be an object.", f"{field}[{wrong}]")
    if not isinstance(model, str) or len(model) > _LONGEST_NAME or not model.isprintable():
        raise InvalidRequest(f'"model" must be a name of at most {_LONGEST_NAME} printable characters.', "model")
    if deeper_than({**body, field: None}, MAX_NESTING):
        raise InvalidRequest(TOO_DEEP)


def check_content(content: Any, text_types: tuple[str, ...], field: str = "content") -> None:
    if isinstance(content, list):
        if not all(isinstance(part, dict) for part in content):
            raise InvalidRequest(f'each part of "{field}" must be an object')
        if not all(isinstance(part.get("text"), str) for part in content if part.get("type") in text_types):
            raise InvalidRequest('a text part needs a "text" string')
    elif content is not None and not isinstance(content, str):
        raise InvalidRequest(f'"{field}" must be a string, a list of parts or null')


def check_depth(raw: Json) -> None:
    if deeper_than(raw, MAX_NESTING):
        raise InvalidRequest(f"it is nested more than {MAX_NESTING} levels deep")


def leading_system(raws: list[Json]) -> int:
    """Only the leading run is the system prompt. Later system messages keep their place in the thread."""
    return next((n for n, raw in enumerate(raws) if raw.get("role") not in SYSTEM_ROLES), len(raws))


def tool_names(tools: Any) -> list[str]:
    def name_of(tool: Any) -> str:
        described = tool.get("function") or tool.get("custom") or tool if isinstance(tool, dict) else None
        return str(described.get("name") or described.get("type")) if isinstance(described, dict) else "?"

    return list(map(name_of, tools)) if isinstance(tools, list) else []


def loaded_tools(tools: Any) -> Any:
    """A deferred tool is not in the prompt until the model has searched for it."""
    return [tool for tool in tools if not mapping(tool).get("defer_loading")] if isinstance(tools, list) else tools


def with_tools(envelope: Json, tools: Any) -> Json:
    return envelope | {"tools": tools} if tools and "tools" in envelope else envelope


def emptied(body: Json, *fields: str) -> Json:
    """With null in those of these fields that hold something."""
    return body | {name: None for name in fields if body.get(name)}


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else dumps(value).decode()


def words_within(value: Any) -> str:
    """The strings in an item of any shape that are meant to be read, one on each line."""
    if isinstance(value, dict):
        is_encoded = value.get("type") == "base64"
        value = [inner for name, inner in value.items() if not (is_encoded or re.fullmatch(_NOT_WORDS, name))]
    if isinstance(value, list):
        return "\n".join(filter(None, map(words_within, value)))
    return "" if string(value).startswith("data:") else string(value)


def joined_json(values: Iterable[Any]) -> str:
    return "".join(dumps(value).decode() for value in values if value)


def sealed_tokens(value: Any) -> int:
    return len(value) // _CHARACTERS_A_SEALED_TOKEN if isinstance(value, str) else 0


def without_nulls(value: Json) -> Json:
    """Providers refuse some of the null fields that they send."""
    return {name: inner for name, inner in value.items() if inner is not None}


def without_blank_parts(raw: Json) -> Json:
    """The message without its text parts of only white space. Returns `raw` itself if it has none."""
    if not isinstance(content := raw.get("content"), list):
        return raw
    kept = [part for part in content if part.get("type") != "text" or string(part.get("text")).strip()]
    return raw if len(kept) == len(content) else raw | {"content": kept}


def parsed(data: bytes | str) -> Json:
    try:
        return mapping(loads(data))
    except (ValueError, RecursionError):
        return {}


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [inner for inner in value if isinstance(inner, dict)] if isinstance(value, list) else []


def within(body: Json, outer: str, inner: str) -> Any:
    return mapping(body.get(outer)).get(inner)


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def number(*values: Any) -> int | None:
    """The first of them that is a count."""
    return next((value for value in values if type(value) is int and 0 <= value < 2**40), None)


def constraint_in(is_set: Mapping[str, Any]) -> str:
    return next((name for name, value in is_set.items() if value), "")
