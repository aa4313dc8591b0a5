"""Turns messages and checkpoints into rows, and back, exactly."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gateway.core.identity import Identity
from gateway.store.quotes import Places
from gateway.store.state import Tip
from policies.candidates import Section
from policies.dialects.dialect import Content, Dialect
from policies.text.jsontext import digest, dumps, loads
from policies.thread.checkpoint import Checkpoint, Cut, Entry, Summary
from policies.thread.messages import Thread, chain

T = TypeVar("T")
Row = dict[str, Any]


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
    provider_ids: list[Row] = field(default_factory=list)
    owners: dict[str, Identity] = field(default_factory=dict)
    quotes: dict[str, Places] = field(default_factory=dict)
    """By the id of one of `texts`."""

    def owner(self, owner: Identity) -> None:
        if owner.key not in self.stored:
            self.owners[owner.key] = owner

    def text(self, text: str, id: str = "") -> str:
        """Returns its id, which is given if it is at hand."""
        if (id := id or digest(text)) not in self.stored:
            self.texts[id] = text
        return id

    def quoting(self, id: str, places: Places) -> None:
        """Call it after `text`."""
        if places and id in self.texts:
            self.quotes[id] = places

    def json(self, value: Any) -> str:
        return self.text(encoded(value))

    def prompt(self, tenant: str, value: Any) -> str:
        written = encoded(value)
        if (id := digest(tenant, written)) not in self.stored:
            self.prompts[id] = written
        return id

    def thread(self, thread: Thread, dates: Mapping[str, float]) -> None:
        """Adds the messages after the last one that is stored already."""
        start = len(thread)
        while start and thread[start - 1].form not in self.stored:
            start -= 1
        for message in thread[start:]:
            tip, parent = Tip(message.form, message.id, message.position + 1), thread[message.position - 1]
            self._node(message.content, tip, parent.form if message.position else "", dates.get(message.id))

    def following(self, tip: Tip, contents: Iterable[Content], said_at: float) -> Tip:
        """Adds messages after `tip`, without needing the thread that it ends."""
        for content in contents:
            id, form = chain(tip.id, tip.form, content)
            parent, tip = tip.form, Tip(form, id, tip.length + 1)
            self._node(content, tip, parent, said_at)
        return tip

    def checkpoint(self, shape: str, value: Checkpoint | Summary) -> None:
        """The entries and the sections are stored apart, since many cuts in a row have the same."""
        if isinstance(value, Summary):
            reach, bare, entries = value.covered, encoded(replace(value, entries=())), self.json(value.entries)
        else:
            ids = [
                (self.json(replace(section, text="")), self.text(section.text, section.text_id))
                for section in value.sections
            ]
            reach, bare, entries = value.reach, encoded(replace(value, sections=())), self.json(ids)
        self.checkpoints.append(
            {"shape": shape, "anchor": value.anchor, "reach": reach, "json": bare, "entries": entries}
        )

    def split_off(self, most: int, dialect: Dialect) -> "Rows | None":
        """Takes out the first `most` messages, with their texts, if there are more than that."""
        if len(self.messages) <= most:
            return None
        first = {form: self.messages.pop(form) for form in list(islice(self.messages, most))}
        ids = {id for row in first.values() for id in (row["text"], *dialect.messages.kept_ids(row["shell"]))}
        texts = {id: self.texts.pop(id) for id in ids if id in self.texts}
        return Rows(messages=first, texts=texts, owners=self.owners)

    def _node(self, content: Content, tip: Tip, parent: str, said_at: float | None) -> None:
        self.messages[tip.form] = {
            "form": tip.form,
            "parent": parent,
            "id": tip.id,
            "position": tip.length - 1,
            "role": content.role,
            "text": self.text(content.text),
            "shell": encoded(content.dialect.messages.pack(content.raw, self.text)),
            "said_at": said_at,
        }


def ids_in(kind: type[Cut], entries: str) -> list[str]:
    """The texts that `restored` needs."""
    return [id for pair in loads(entries) for id in pair] if kind is Checkpoint else []


def restored(kind: type[Cut], bare: str, entries: str, texts: Mapping[str, str]) -> Cut:
    """The reverse of `Rows.checkpoint`."""
    value = decoded(bare, kind)
    if isinstance(value, Summary):
        return replace(value, entries=decoded(entries, tuple[Entry, ...]))
    sections = (replace(decoded(texts[rest], Section), text=texts[text]) for rest, text in loads(entries))
    return replace(value, sections=tuple(sections))


def encoded(value: Any) -> str:
    return dumps(value).decode()


def decoded(written: str, kind: type[T]) -> T:
    return msgspec.convert(loads(written), kind)
