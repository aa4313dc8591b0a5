"""All about one request but the messages of its thread, which may be thousands."""

from collections.abc import Mapping
from itertools import groupby

from sqlalchemy import select

from gateway.core.tasks import computed
from gateway.inspector.branches import abandoned, replaced_by
from gateway.inspector.lists import number_of
from gateway.inspector.parts import items_of, open_request, parts_of, rounds_of, without_thread
from gateway.inspector.passages import passage, speaker, written_out
from gateway.snapshots.problems import error_message
from gateway.snapshots.queries import is_switch, overview, snapshot_query
from gateway.snapshots.snapshot import Snapshot
from gateway.store.queries import moved_chat_on
from gateway.store.store import Store
from gateway.store.tables import snapshots
from policies.text.jsontext import Json
from policies.text.reasons import in_words

_PLAIN = ("matched", "follows", "history", "window", "ratio", "finish_reason")
_REASONS = ("route", "history_rule", "budget_reason")


async def request_page(store: Store, id: str, language: Mapping[str, str]) -> Json:
    snapshot = await open_request(store, id)
    row, detail = snapshot.row, snapshot.detail
    ours, seq = snapshots.c.session == row["session"], snapshots.c.seq
    earlier = snapshot_query().where(ours, seq < row["seq"]).order_by(seq.desc()).limit(1)
    later = select(snapshots.c.id).where(ours, seq > row["seq"]).order_by(seq).limit(1)
    turn = earlier.where(moved_chat_on())
    previous, following, compared = [await store.database.rows(query) for query in (earlier, later, turn)]
    before = await without_thread(store, compared[0]._asdict()) if compared else None
    parts, number = await parts_of(store, snapshot), await number_of(store.database, row["session"], row["seq"])
    left = await abandoned(store.database, row["session"])
    replaced = await replaced_by(store, snapshot, before) if before else None

    def put_together() -> Json:
        problem = in_words(detail.problem, language)
        message = error_message(problem)
        return overview(row) | {
            **{name: getattr(detail, name) for name in _PLAIN},
            **{name: in_words(getattr(detail, name), language) for name in _REASONS},
            "flags": row["flags"].split() + ["abandoned"] * (row["id"] in left),
            "problem": message,
            "has_raw_error": message != problem,
            "notes": [in_words(note, language) for note in detail.notes],
            "switched_from": before.row["policy"] if before and is_switch(row, before.row) else detail.switched_from,
            "number": number,
            "previous": previous[0].id if previous else None,
            "next": following[0].id if following else None,
            "went_on_at": left.get(row["id"]),
            "replaced": replaced,
            "runs": _runs(snapshot, language),
            "messages_received": detail.received,
            "system": [speaker(snapshot.dialect.read(raw)) for raw in snapshot.system],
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
            "round_bodies": rounds_of(snapshot),
            "parts": {name: passage(name, text) for name, text in parts.items()},
        }

    return await computed(put_together, long=True)


def _runs(snapshot: Snapshot, language: Mapping[str, str]) -> list[Json]:
    runs: list[Json] = []
    for (fate, reason), alike in groupby(snapshot.fates):
        start = runs[-1]["end"] if runs else 0
        runs.append(
            {"start": start, "end": start + len(list(alike)), "fate": fate, "reason": in_words(reason, language)}
        )
    return runs


def _layers(snapshot: Snapshot, language: Mapping[str, str]) -> dict[str, Json]:
    layers: dict[str, Json] = {}
    for name, layer in snapshot.layers.items():
        sent = items_of(snapshot, name)
        items = [
            {"position": item.position, "origin": item.origin, "score": item.score, "tokens": item.tokens}
            | {"sent": passage(part, sent[part]) if (part := f"item.{name}.{n}") in sent else None}
            for n, item in enumerate(layer.items)
        ]
        note = in_words(layer.note, language)
        layers[name] = {"tokens": layer.tokens, "allowed": layer.allowed, "note": note, "items": items}
        layers[name] |= {"lasts": layer.lasts, "scored": layer.is_scored, "steps": layer.steps}
    return layers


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
    was, now = items_of(before, "summary"), items_of(snapshot, "summary")
    common = set(was.values()) & set(now.values())
    return {
        "request": before.row["id"],
        "added": [part for part, text in now.items() if text not in common],
        "removed": [passage(part, text) for part, text in was.items() if text not in common],
    }
