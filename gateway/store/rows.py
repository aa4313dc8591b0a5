"""Turns messages and checkpoints into rows, and back, exactly."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gateway.store.state import Tip
from policies.dialects.chat import is_text, text_of
from policies.text.jsontext import Json, digest, dumps, loads
from policies.thread.checkpoint import Checkpoint, Summary
from policies.thread.messages import Message, chain

T = TypeVar("T")
Row = dict[str, Any]

_IN_TEXTS = 0
"""Stands where a message's text was. No message that the gateway accepts has a number there."""
_LARGE_PART = 1000
"""A larger part is kept in `texts`, so once however many forms its message has. Its id, type and size stand for it."""


@dataclass(slots=True)
class Rows:
    """What one write adds to a session. Anything whose hash is in `stored` is left out."""

    stored: Container[str] = ()
    prompts: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    messages: dict[str, Row] = field(default_factory=dict)
    checkpoints: list[Row] = field(default_factory=list)
    snapshots: list[Row] = field(default_factory=list)
    model_calls: list[Row] = field(default_factory=list)
    profiles: list[Row] = field(default_factory=list)
    links: list[str] = field(default_factory=list)

    def text(self, text: str) -> str:
        if (id := digest(text)) not in self.stored:
            self.texts[id] = text
        return id

    def json(self, value: Any) -> str:
        return self.text(encoded(value))

    def prompt(self, tenant: str, value: Any) -> str:
        written = encoded(value)
        if (id := digest(tenant, written)) not in self.stored:
            self.prompts[id] = written
        return id

    def message(self, message: Message, parent: str, said_at: float | None) -> None:
        self._node(message.raw, Tip(message.form, message.id, message.position + 1), parent, said_at)

    def following(self, tip: Tip, raws: Iterable[Json], said_at: float) -> Tip:
        """Adds messages after `tip`, without needing the thread that it ends."""
        for raw in raws:
            id, form = chain(tip.id, tip.form, raw)
            parent, tip = tip.form, Tip(form, id, tip.length + 1)
            self._node(raw, tip, parent, said_at)
        return tip

    def checkpoint(self, shape: str, value: Checkpoint | Summary) -> None:
        """The entries are stored apart, since many cuts in a row have the same."""
        reach = value.reach if isinstance(value, Checkpoint) else value.covered
        bare, entries = encoded(replace(value, entries=())), self.json(value.entries)
        self.checkpoints.append(
            {"shape": shape, "anchor": value.anchor, "reach": reach, "json": bare, "entries": entries}
        )

    def split_off(self, most: int) -> "Rows | None":
        """Takes out the first `most` messages, with their texts, if there are more than that."""
        if len(self.messages) <= most:
            return None
        first = {form: self.messages.pop(form) for form in list(islice(self.messages, most))}
        ids = {id for row in first.values() for id in (row["text"], *parts_in(row["shell"]))}
        return Rows(messages=first, texts={id: self.texts.pop(id) for id in ids if id in self.texts})

    def _node(self, raw: Json, tip: Tip, parent: str, said_at: float | None) -> None:
        self.messages[tip.form] = {
            "form": tip.form,
            "parent": parent,
            "id": tip.id,
            "position": tip.length - 1,
            "role": raw["role"],
            "text": self.text(text_of(raw)),
            "shell": encoded(self._shell(raw)),
            "said_at": said_at,
        }

    def _shell(self, raw: Json) -> Json:
        content = raw.get("content")
        if not isinstance(content, list):
            return {**raw, "content": _IN_TEXTS} if isinstance(content, str) else raw
        one_text = sum(map(is_text, content)) == 1
        parts: list[Any] = []
        for part in content:
            if is_text(part):
                parts.append({**part, "text": _IN_TEXTS} if one_text else part)
            elif len(written := encoded(part)) > _LARGE_PART:
                parts.append([self.text(written), str(part.get("type"))[:40], len(written)])
            else:
                parts.append(part)
        return {**raw, "content": parts}


def encoded(value: Any) -> str:
    return dumps(value).decode()


def decoded(written: str, kind: type[T]) -> T:
    return msgspec.convert(loads(written), kind)


def parts_in(shell: str) -> list[str]:
    """The ids of the texts that hold a message's large media."""
    content = loads(shell).get("content") if '"content":[' in shell else None
    return [part[0] for part in content if isinstance(part, list)] if isinstance(content, list) else []


def message_from(shell: str, text: str, parts: Mapping[str, str] | None = None) -> Json:
    """Without `parts`, the texts that `parts_in` names, each of those has only its `type` and `bytes`."""
    raw: Json = loads(shell)
    content = raw.get("content")
    if content == _IN_TEXTS:
        raw["content"] = text
    for n, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part, list):
            raw["content"][n] = {"type": part[1], "bytes": part[2]} if parts is None else loads(parts[part[0]])
        elif is_text(part) and part["text"] == _IN_TEXTS:
            part["text"] = text
    return raw
