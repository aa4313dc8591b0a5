"""Conversations, with their questions, as people write them down. A mistake is named by its file and line.

The file format is the gateway's own. It spells messages as chat completions do.
"""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.loader import Config
from gateway.config.validation import unknown
from gateway.core.api_errors import APIError
from gateway.core.errors import OperatorError
from gateway.core.identity import Identity
from gateway.evaluation.files import records_in
from gateway.evaluation.translation import body_in, messages_in
from gateway.sessions.request import ClientRequest, parse_request
from gateway.upstreams.paths import APIPath
from policies.dialects.base import InvalidRequest
from policies.dialects.chat.messages import check
from policies.dialects.dialect import Dialect
from policies.dialects.fields import SYSTEM_ROLES
from policies.dialects.known import CHAT
from policies.text.jsontext import Json, dumps

_ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")


class Question(Struct, frozen=True):
    text: str
    evidence: tuple[str, ...]
    answers: tuple[str, ...]
    """A reply that holds any of them is right."""
    kind: str = ""
    before: int | None = None
    """It is the last of this many of the chat's messages. None: it is asked after them all."""


class Caller(Struct, frozen=True):
    """What a file does not say about its requests."""

    config: Config
    headers: Mapping[str, str]
    tenant: str
    model: str | None
    at: float
    dialect: Dialect = CHAT

    def reply(self, message: Json | None) -> list[Json]:
        return messages_in(self.dialect, [message]) if message else []


class Chat(Struct, frozen=True):
    id: str
    place: str
    messages: list[Json]
    questions: tuple[Question, ...]
    fields: Json
    """`model` and `tools`, where the file has them."""
    user: str
    date: float | None = None
    number: int = 0
    """Its place in the file."""

    def asking(self, question: Question) -> list[Json]:
        if question.before is None:
            return [*self.messages, CHAT.messages.new("user", question.text)]
        return self.messages[: question.before]

    def turns(self) -> Iterator[tuple[list[Json], Json | None]]:
        """Each request that a client made, with its reply. The last may have none."""
        asked = False
        for n, message in enumerate(self.messages):
            if message["role"] == "assistant" and asked:
                yield self.messages[:n], message
            asked = message["role"] not in ("assistant", *SYSTEM_ROLES) or (asked and message["role"] != "assistant")
        if asked:
            yield self.messages, None

    def call(self, messages: list[Json], caller: Caller) -> ClientRequest:
        body = body_in(caller.dialect, self.fields | {"model": caller.model or self.fields.get("model", "")}, messages)
        try:
            request = parse_request(
                dumps(body), dict(caller.headers), caller.tenant, caller.config, APIPath.of(caller.dialect)
            )
        except (APIError, InvalidRequest) as error:
            raise OperatorError(f"{self.place}: {error}") from None
        who = Identity(caller.tenant, self.user or request.identity.user, self.place, request.identity.agent)
        # Only the order matters, in which a user's chats and their turns become memories.
        at = (self.date or caller.at) + self.number / 100 + len(messages) / 1e5
        return replace(request, identity=who, history="client", at=at)


def read_chats(path: Path, *, questions: bool) -> list[Chat]:
    """Without `questions` they are not read, so a file need not have valid ones to be replayed."""
    if not (records := records_in(path)):
        raise OperatorError(f"{path}: holds no conversation. `ctxmode eval --example` prints one.")
    chats = (chat for line, record in records for chat in _chats_in(record, str(path), line, questions))
    return [replace(chat, number=n) for n, chat in enumerate(chats)]


def _chats_in(record: Any, name: str, line: int, questions: bool) -> Iterator[Chat]:
    """A record is one chat, or one user's chats in the order in which they took place."""
    if not (isinstance(record, dict) and "sessions" in record):
        yield chat_of(record, name, line, questions=questions)
        return
    if not (isinstance(record["sessions"], list) and all(isinstance(each, dict) for each in record["sessions"])):
        raise OperatorError(f'{name}:{line}: "sessions" must be a list of conversations, each with "messages".')
    if record.keys() & {"messages", "questions"}:
        raise OperatorError(f'{name}:{line}: put "messages" and "questions" inside each of "sessions", not beside it.')
    user = _text(record.get("user")) or _text(record.get("id")) or f"line {line}"
    shared = {key: record[key] for key in ("model", "tools") if key in record}
    for n, each in enumerate(record["sessions"], 1):
        written = {"id": f"{user}, session {n}"} | shared | each | {"user": user}
        yield chat_of(written, name, getattr(each, "line", line), questions=questions, part=f"session {n}")


def chat_of(record: Any, name: str, line: int, *, questions: bool = True, part: str = "") -> Chat:
    def place(value: Any, what: str) -> str:
        return f"{name}:{getattr(value, 'line', line)}: {', '.join(filter(None, (part, what)))}"

    written = record.get("messages") if isinstance(record, dict) else None
    asked = (record.get("questions") or []) if questions and isinstance(record, dict) else []
    if isinstance(record, dict) and not written and record.keys() & {"sent", "origin"}:
        remedy = "`ctxmode replay` with no file reads the store, into which `ctxmode import` puts an export."
        raise OperatorError(f"{name}:{line}: this comes from `logs` or `export`, and is no conversation. {remedy}")
    if not isinstance(written, list) or not (written or asked):
        raise OperatorError(
            f'{name}:{line}: a conversation needs "messages", a list. `ctxmode eval --example` prints one.'
        )
    if not isinstance(asked, list):
        raise OperatorError(f'{name}:{line}: "questions" must be a list.')
    messages = [_message(value, place(value, f"message {n}")) for n, value in enumerate(written, 1)]
    return Chat(
        _text(record.get("id")) or f"line {line}",
        f"{name}:{line} {part}".rstrip(),
        messages,
        tuple(_question(value, messages, place(value, f"question {n}")) for n, value in enumerate(asked, 1)),
        {key: record[key] for key in ("model", "tools") if record.get(key)},
        _text(record.get("user")),
        _date(record["date"], place(record, '"date"')) if part and record.get("date") else None,
    )


def _date(value: Any, place: str) -> float:
    try:
        date = datetime.fromisoformat(_text(value))
    except ValueError:
        raise OperatorError(f"{place} must be written like 2026-05-31.") from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _message(value: Any, place: str) -> Json:
    if isinstance(value, str) and re.match("[A-Za-z]+[:：]", value):
        raise OperatorError(f'{place}: "{value[:40]}" needs ": ", an ordinary colon and a space, after its role.')
    if not isinstance(value, dict):
        raise OperatorError(f'{place}: write it as "user: TEXT", or with "role" and "content".')
    if len(value) == 1 and (role := next(iter(value))) not in ("role", "content"):
        value = {"role": role, "content": value[role]}
    if value.get("role") not in _ROLES:
        raise OperatorError(f"{place}: {unknown('role', str(value.get('role', ''))[:40], _ROLES)}")
    content = value.get("content")
    message = {**value, "content": _text(content)} if isinstance(content, int | float) else dict(value)
    try:
        check(message)
        dumps(message)
    except (InvalidRequest, TypeError) as error:
        raise OperatorError(f"{place}: {error}.") from None
    return message


def _question(value: Any, messages: list[Json], place: str) -> Question:
    before = value.get("before") if isinstance(value, dict) else None
    if before is not None:
        if type(before) is not int or not 0 < before <= len(messages) or messages[before - 1]["role"] != "user":
            raise OperatorError(f'{place}: "before" must be the number of one of the user\'s messages, from 1.')
        value = value | {"question": CHAT.read(messages[before - 1]).text}
    if not isinstance(value, dict) or not _text(value.get("question")):
        raise OperatorError(f'{place}: needs "question", a text, and "evidence".')
    evidence, answers = (_texts(value.get(key), f'{place}: "{key}"') for key in ("evidence", "answer"))
    if not evidence:
        raise OperatorError(f'{place}: needs "evidence": the words, or a list of them, that the model must be sent.')
    if isinstance(value.get("kind"), list | dict):
        raise OperatorError(f'{place}: "kind" must be one text.')
    return Question(_text(value["question"]), evidence, answers, _text(value.get("kind")), before)


def _texts(value: Any, place: str) -> tuple[str, ...]:
    texts = tuple(map(_text, [] if value is None else value if isinstance(value, list) else [value]))
    if not all(texts):
        raise OperatorError(f'{place} must be a text or a list of texts, none empty. Put text that has ": " in quotes.')
    return texts


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value) if isinstance(value, int | float) else ""
