"""Tests a route's condition on a request. Each value is as of the start of the turn, so a tool loop cannot move it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from policies.schema.routes import Condition
from policies.text.jsontext import digest
from policies.thread.messages import Thread, question
from policies.thread.repetition import repeated_question

_SEARCHED = 10_000
_SECRET_HEADER = r"auth|key|token|cookie|secret"


class Request(Struct, frozen=True):
    model: str
    tenant: str
    headers: Mapping[str, str]
    """With lower-case names, and values as Latin-1 reads their bytes."""
    tools: bool
    thread: Thread
    session: tuple[str, ...]
    """Names the session within its tenant, in the same way on every replica."""


def matches(condition: Condition, request: Request) -> list[str] | None:
    """The values that made the condition hold, or None if it does not."""
    seen = []
    for held, values in _tests(condition, request):
        if not held:
            return None
        seen += values
    return seen


def _tests(condition: Condition, request: Request) -> Iterator[tuple[bool, list[str]]]:
    asked = question(request.thread)
    for name, globs, text in (("model", condition.model, request.model), ("tenant", condition.tenant, request.tenant)):
        if globs is not None:
            yield _fits(text, globs), [f"{name} = {text}"]
    for header, globs in (condition.header or {}).items():
        if (value := request.headers.get(name := header.lower())) and not value.isascii():
            value = value.encode("latin-1", "replace").decode(errors="replace")
        shown = "(hidden)" if re.search(_SECRET_HEADER, name) else (value or "")[:80]
        yield value is not None and _fits(value.lower(), [glob.lower() for glob in globs]), [f"{name} = {shown}"]
    if condition.percent is not None:
        place = _percentile(request)
        yield place <= condition.percent, [f"percent = {place:g}"]
    if condition.tools is not None:
        yield condition.tools == request.tools, [f"tools = {str(request.tools).lower()}"]

    measures = {
        "turns": asked.turn if asked else 0,
        "history_tokens": asked.total - asked.tokens if asked else 0,
        "question_length": len(asked.text) if asked else 0,
        "question_tokens": asked.tokens if asked else 0,
    }
    for name, measure in measures.items():
        if (bounds := getattr(condition, name)) is not None:
            yield bounds.holds(measure), [f"{name} = {measure}"]

    text = asked.text if asked else ""
    if len(text) > 2 * _SEARCHED:
        text = text[:_SEARCHED] + "\n" + text[-_SEARCHED:]
    patterns = {"question_matches": condition.question_matches}
    if condition.keywords is not None:
        patterns["keywords"] = "|".join(map(_whole_word, condition.keywords)) or "(?!)"
    for name, pattern in patterns.items():
        if pattern is not None:
            found = re.search(pattern, text, re.IGNORECASE)
            yield bool(found), [f'{name} found "{found[0][:80]}"'] if found else []
    if condition.repeated_question is not None:
        turn = repeated_question(request.thread)
        yield (
            condition.repeated_question == bool(turn),
            [f"the question repeats turn {turn}" if turn else "a new question"],
        )

    for inner in condition.all or ():
        values = matches(inner, request)
        yield values is not None, values or []
    if condition.any is not None:
        values = next((seen for inner in condition.any if (seen := matches(inner, request)) is not None), None)
        yield values is not None, values or []
    if condition.not_ is not None:
        failed = next((values for held, values in _tests(condition.not_, request) if not held), None)
        yield failed is not None, [f"not matched: {value}" for value in failed or ["the question"]]


def _percentile(request: Request) -> float:
    """The least `percent` that holds for the session, from 0.01 to 100. A new hash would move sessions in a trial."""
    return (int(digest("percent", request.tenant, *request.session), 16) % 10_000 + 1) / 100


def _fits(text: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


def _whole_word(keyword: str) -> str:
    """Only Latin letters and digits run on into a word: Chinese has no spaces to stop at."""
    word = "[A-Za-z0-9]"
    before = f"(?<!{word})" if re.match(word, keyword) else ""
    after = f"(?!{word})" if re.match(word, keyword[-1]) else ""
    return before + r"\s+".join(map(re.escape, keyword.split())) + after
