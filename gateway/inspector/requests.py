"""All about one request but the messages of its thread, which may be thousands."""

from collections.abc import Mapping
from itertools import groupby

from msgspec.structs import replace
from sqlalchemy import select

from gateway.core.tasks import computed
from gateway.inspector.passages import FIRST_PIECE, passage, written_out
from gateway.inspector.sessions import number_of
from gateway.snapshots.queries import find_snapshot, is_switch, overview, snapshot_query
from gateway.snapshots.snapshot import Snapshot, load_snapshot
from gateway.store.queries import moved_chat_on
from gateway.store.rows import encoded
from gateway.store.store import Store
from gateway.store.tables import snapshots
from policies.dialects.base import Dialect
from policies.dialects.fields import tool_names
from policies.text.english import ENGLISH
from policies.text.jsontext import Json, loads
from policies.text.reasons import in_words

_PLAIN = ("matched", "follows", "history", "window", "ratio", "problem", "finish_reason")
_REASONS = ("route", "history_rule", "budget_reason")


async def open_request(store: Store, id: str) -> Snapshot:
    return await _without_thread(store, await find_snapshot(store.database, id))


async def request_page(store: Store, id: str, language: Mapping[str, str]) -> Json:
    snapshot = await open_request(store, id)
    row, detail = snapshot.row, snapshot.detail
    ours, seq = snapshots.c.session == row["session"], snapshots.c.seq
    earlier = snapshot_query().where(ours, seq < row["seq"]).order_by(seq.desc()).limit(1)
    later = select(snapshots.c.id).where(ours, seq > row["seq"]).order_by(seq).limit(1)
    turn = earlier.where(moved_chat_on())
    previous, following, compared = [await store.database.rows(query) for query in (earlier, later, turn)]
    before = await _without_thread(store, compared[0]._asdict()) if compared else None
    parts, number = await parts_of(store, snapshot), await number_of(store.database, row["session"], row["seq"])

    def put_together() -> Json:
        shown = {name: passage(name, text) for name, text in parts.items()}
        return overview(row) | {
            **{name: getattr(detail, name) for name in _PLAIN},
            **{name: in_words(getattr(detail, name), language) for name in _REASONS},
            "notes": [in_words(note, language) for note in detail.notes],
            "switched_from": before.row["policy"] if before and is_switch(row, before.row) else detail.switched_from,
            "number": number,
            "previous": previous[0].id if previous else None,
            "next": following[0].id if following else None,
            "runs": _runs(snapshot, language),
            "messages_received": detail.received,
            "system_received": detail.received_system,
            "system_change": _system_change(snapshot, before),
            "carriers": sorted({position for _, position, _ in detail.blocks}),
            "layers": _layers(snapshot, language),
            "summary_change": _summary_change(snapshot, before),
            "rounds": [
                {
                    "tokens_sent": done.tokens_sent,
                    "calls": [
                        {"call": call, "answer": passage(f"block.{id}", snapshot.texts[id])} for call, id in done.calls
                    ],
                }
                for done in detail.rounds
            ],
            "parts": shown,
        }

    return await computed(put_together, long=True)


async def parts_of(store: Store, snapshot: Snapshot) -> dict[str, str]:
    """The texts around the thread, by name."""
    detail, row, dialect = snapshot.detail, snapshot.row, snapshot.dialect
    replies = loads(snapshot.texts[detail.choices_text]) if detail.choices_text else []
    length, tip = detail.marks[-1][1] if detail.marks else 0, row["reply"] or row["leaf"]
    ending = [node.raw for node in await store.reader.thread(row["session"], tip, dialect, length - 1)] if tip else []
    replies = replies or ([dialect.replies.as_choice(ending[-detail.replies :])] if row["reply"] else [])
    parts = {
        "system": "\n\n".join(written_out(dialect.read(raw)) for raw in snapshot.system),
        "tools": ", ".join(tool_names(snapshot.tools)),
        "settings": _settings(snapshot, detail.envelope_text),
        "settings_received": _settings(snapshot, detail.received_envelope_text),
        "question": written_out(dialect.read(ending[0])) if length else "",
        "reply": "\n\n———\n\n".join(_reply(dialect, choice) for choice in replies),
    }
    return {name: text for name, text in parts.items() if text}


async def _without_thread(store: Store, row: Json) -> Snapshot:
    return replace(await load_snapshot(store, row | {"leaf": None, "reply": None}), row=row)


def _reply(dialect: Dialect, choice: Json | list[Json]) -> str:
    return "\n".join(map(written_out, items)) if (items := dialect.read_choice(choice)) else encoded(choice)


def _settings(snapshot: Snapshot, id: str | None) -> str:
    body = loads(snapshot.texts[id]) if id else {}
    return "\n".join(f"{name}: {encoded(value)}" for name, value in body.items() if value is not None)


def _runs(snapshot: Snapshot, language: Mapping[str, str]) -> list[Json]:
    runs: list[Json] = []
    for (fate, reason), alike in groupby(snapshot.fates):
        start = runs[-1]["end"] if runs else 0
        runs.append(
            {"start": start, "end": start + len(list(alike)), "fate": fate, "reason": in_words(reason, language)}
        )
    return runs


def _layers(snapshot: Snapshot, language: Mapping[str, str]) -> dict[str, Json]:
    blocks = snapshot.blocks
    return {
        name: {
            "tokens": layer.tokens,
            "allowed": layer.allowed,
            "note": in_words(layer.note, language),
            "items": [
                {"position": item.position, "origin": item.origin, "score": item.score, "tokens": item.tokens}
                | {"text": blocks[item.block][slice(*item.span)][:FIRST_PIECE] if item.span else None}
                for item in layer.items
            ],
        }
        for name, layer in snapshot.layers.items()
    }


def _system_change(snapshot: Snapshot, before: Snapshot | None) -> Json | None:
    """The two prompts from a little before where they first differ."""
    if before is None or before.row["system"] == snapshot.row["system"] or not snapshot.detail.envelope_text:
        return None
    was, now = ("\n\n".join(map(written_out, map(one.dialect.read, one.system))) for one in (before, snapshot))
    alike = next((n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), min(len(was), len(now)))
    start = max(0, alike - 60)
    return {"was": was[start : start + 200], "now": now[start : start + 200]}


def _summary_change(snapshot: Snapshot, before: Snapshot | None) -> Json | None:
    """Against the session's previous answered request."""
    if before is None:
        return None
    was, now = (
        [item["text"] for item in _layers(one, ENGLISH).get("summary", {"items": []})["items"] if item["text"]]
        for one in (before, snapshot)
    )
    common = set(was) & set(now)
    return {
        "added": [text for text in now if text not in common],
        "removed": [text for text in was if text not in common],
    }
