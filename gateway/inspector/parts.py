"""Every text of a request has a name, by which a page asks for more of it, and by which Find says where it is."""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.core.tasks import computed
from gateway.explain.needle import Needle
from gateway.inspector.passages import FURTHER_PIECE, indented, passage, settings_in, written_out
from gateway.inspector.threads import MOST_FOUND, messages_with, written_at
from gateway.pipeline.rendering import with_steps
from gateway.snapshots.queries import NotFound, find_snapshot
from gateway.snapshots.snapshot import Snapshot, load_snapshot
from gateway.store.rows import encoded
from gateway.store.store import Store
from policies.dialects.content import ToolResult
from policies.dialects.dialect import Dialect
from policies.dialects.fields import tool_names
from policies.text.jsontext import Json, loads

_SEARCHED = ("system", "tools", "reply")


async def open_request(store: Store, id: str) -> Snapshot:
    return await without_thread(store, await find_snapshot(store.database, id))


async def without_thread(store: Store, row: Json) -> Snapshot:
    """A thread may have thousands of messages, of which a page shows a few."""
    return replace(await load_snapshot(store, row | {"leaf": None, "reply": None}), row=row)


async def parts_of(store: Store, snapshot: Snapshot) -> dict[str, str]:
    """The texts around the thread, by name."""
    detail, row, dialect = snapshot.detail, snapshot.row, snapshot.dialect
    replies = loads(snapshot.texts[detail.choices_text]) if detail.choices_text else []
    length = detail.marks[-1][1] if detail.marks else 0
    if row["reply"] and not replies:
        ending = await store.reader.thread(row["session"], row["reply"], dialect, length)
        replies = [dialect.replies.as_choice([node.raw for node in ending])]
    question = await written_at(store, snapshot, [length - 1]) if length else {}
    tools = [*(snapshot.tools if isinstance(snapshot.tools, list) else ())]
    tools += [loads(snapshot.texts[detail.added_tool_text])] if detail.added_tool_text else []
    parts = {
        **{f"system.{n}": written_out(dialect.read(raw)) for n, raw in enumerate(snapshot.system)},
        "tools": f"{', '.join(tool_names(tools))}\n\n{indented(tools)}" if tools else "",
        "settings": _settings(snapshot, detail.envelope_text),
        "settings_received": _settings(snapshot, detail.received_envelope_text),
        "question": "".join(message.received for message in question.values()),
        "reply": "\n\n———\n\n".join(_reply(dialect, choice) for choice in replies),
    }
    return {name: text for name, text in parts.items() if text}


def items_of(snapshot: Snapshot, layer: str) -> dict[str, str]:
    """Those that were sent, by name."""
    blocks, items = snapshot.blocks, snapshot.layers[layer].items if layer in snapshot.layers else []
    return {f"item.{layer}.{n}": blocks[item.block][slice(*item.span)] for n, item in enumerate(items) if item.span}


def rounds_of(snapshot: Snapshot) -> list[str]:
    """The names of the bodies that followed the first, to answer the recall tool."""
    return [f"round.{n}" for n, done in enumerate(snapshot.detail.rounds) if done.step]


async def more_text(store: Store, snapshot: Snapshot, part: str, offset: int) -> Json:
    kind, _, name = part.partition(".")
    text: str | None
    if kind in ("message", "shortened") and name.isascii() and name.isdigit() and len(name) < 10:
        message = (await written_at(store, snapshot, [int(name)], snapshot.row["reply"] or "")).get(int(name))
        text = (message.received if kind == "message" else message.shortened) if message else None
    elif kind == "block" and name in snapshot.texts:
        text = snapshot.texts[name].rstrip()
    elif kind == "item":
        text = items_of(snapshot, name.rpartition(".")[0]).get(part)
    elif part == "raw.error":
        text = str(snapshot.detail.problem)
    elif part in ("raw.sent", "raw.received"):
        whole = await load_snapshot(store, snapshot.row)
        text = await computed(lambda: indented(getattr(whole, name)), long=True)
    elif part in (rounds := rounds_of(snapshot)):
        whole = await load_snapshot(store, snapshot.row)
        text = await computed(lambda: indented(_round_body(whole, rounds.index(part))), long=True)
    else:
        text = (await parts_of(store, snapshot)).get(part)
    if text is None:
        raise NotFound(f'This snapshot has no part "{part}".')
    return passage(part, text, offset, FURTHER_PIECE)


async def find(store: Store, snapshot: Snapshot, words: str) -> Json:
    """Where the words are, each place with an excerpt: in the thread, and in all that was put around it."""
    needle, parts = Needle(words), await parts_of(store, snapshot)
    messages = await messages_with(store, snapshot, needle)

    def around() -> Iterator[tuple[str, str]]:
        yield from ((kind, text) for name, text in parts.items() if (kind := name.partition(".")[0]) in _SEARCHED)
        yield from ((layer, "\n".join(items_of(snapshot, layer).values())) for layer in snapshot.layers)
        yield from (("recall_tool", snapshot.texts[id]) for done in snapshot.detail.rounds for _, id in done.calls)

    found = await computed(
        lambda: [
            {"source": source, "excerpt": needle.excerpt(text)} for source, text in around() if needle.is_in(text)
        ],
        long=True,
    )
    return {"messages": messages, "more": len(messages) == MOST_FOUND, "parts": found}


def _round_body(snapshot: Snapshot, last: int) -> Json:
    dialect, rounds, steps = snapshot.dialect, snapshot.detail.rounds, list[Json]()
    for done in rounds[: last + 1]:
        if done.step and done.calls:
            step = loads(snapshot.texts[done.step])
            calls = (call for raw in step for call in dialect.read(raw).calls)
            results = [ToolResult(call.id, snapshot.texts[id]) for call, (_, id) in zip(calls, done.calls, strict=True)]
            steps += [*step, *dialect.messages.composed("tool", results)]
    return with_steps(dialect, snapshot.sent or {}, steps, rounds[last].form)


def _reply(dialect: Dialect, choice: Json | list[Json]) -> str:
    return "\n".join(map(written_out, items)) if (items := dialect.read_choice(choice)) else encoded(choice)


def _settings(snapshot: Snapshot, id: str | None) -> str:
    settings = settings_in(snapshot.dialect, loads(snapshot.texts[id])) if id else {}
    return "\n".join(f"{name}: {encoded(value)}" for name, value in settings.items())
