"""Puts a snapshot together again from the rows that it refers to."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct
from sqlalchemy import select

from gateway.snapshots import format_0001
from gateway.snapshots.detail import Detail, LayerRecord, detail_from, layers_in
from gateway.snapshots.queries import overview
from gateway.snapshots.templates import filled
from gateway.store.rows import decoded
from gateway.store.store import Store
from gateway.store.tables import prompts
from policies.dialects.dialect import Dialect
from policies.dialects.known import DIALECTS
from policies.text.jsontext import Json, loads
from policies.text.reasons import Explanation, because, involves

_FATES = {"summary": "summarised", "transcript": "transcribed", "working_state": "carried", "retrieval": "retrieved"}
"""Optional words for a message that a layer brings back. For any other layer it is `quoted`."""


class Snapshot(Struct, frozen=True):
    row: Json
    detail: Detail
    system: list[Json]
    tools: object
    thread: list[Json]
    reply: list[Json]
    """Empty unless it joined the thread."""
    layers: dict[str, LayerRecord]
    shortened: dict[int, Json]
    texts: Mapping[str, str]

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.detail.dialect]

    @property
    def blocks(self) -> dict[str, str]:
        """The text of the blocks with each tag. Of those that have stayed from earlier turns, it has the latest."""
        latest, texts = {tag: position for tag, position, _ in self.detail.blocks}, defaultdict[str, str](str)
        for tag, position, id in self.detail.blocks:
            texts[tag] += self.texts[id] if position == latest[tag] else ""
        return dict(texts)

    @property
    def window(self) -> dict[int, Json]:
        """Each message of the thread that was sent, as it was sent but for cache marks, by its position."""
        kept = (range(start, end) for start, end, fate, _ in self.detail.marks if fate != "dropped")
        messages = {n: self.shortened.get(n, self.thread[n]) for positions in kept for n in positions}
        templates = {position: self.texts[id] for position, id in self.detail.with_blocks}
        for position in {position for _, position, _ in self.detail.blocks}:
            prefix = "".join(self.texts[id] for _, at, id in self.detail.blocks if at == position)
            source = messages[position]
            messages[position] = (
                filled(templates[position], source, prefix) if templates else format_0001.prefixed(source, prefix)
            )
        return messages

    @property
    def sent(self) -> Json | None:
        if self.detail.layout == "received":
            return self._body(self.detail.envelope_text, self._received_messages)
        messages = format_0001.with_cache_marks([*self.system, *self.window.values()], self.detail.cache_marks)
        for place, id in self.detail.with_cache_marks:
            messages[place] = filled(self.texts[id], messages[place])
        is_arranged = self.detail.layout == "arranged"
        body = self._body(
            self.detail.envelope_text, self.dialect.messages.arranged(messages) if is_arranged else messages
        )
        if body and (added := self.detail.added_tool_text):
            return body | {"tools": [*(self.tools if isinstance(self.tools, list) else ()), loads(self.texts[added])]}
        return body

    @property
    def rounds(self) -> list[Json]:
        """The steps that followed what was `sent`, and that the client did not see."""
        return [
            {
                "calls": [{"call": call, "answer": self.texts[id]} for call, id in done.calls],
                "tokens_sent": done.tokens_sent,
            }
            for done in self.detail.rounds
        ]

    @property
    def received(self) -> Json | None:
        return self._body(self.detail.received_envelope_text or self.detail.envelope_text, self._received_messages)

    @property
    def whole(self) -> Json:
        """The request as a client that keeps all its history would have sent it."""
        messages = self.dialect.messages.arranged([*self.system, *self.thread[self.detail.start :]])
        body = (self.received or {}) | ({"tools": self.tools} if self.tools and self.continues_reply else {})
        return self.dialect.requests.with_messages(body, messages)

    @property
    def continues_reply(self) -> bool:
        return involves(self.detail.history_rule, "continues_reply")

    @property
    def _received_messages(self) -> list[Json]:
        detail = self.detail
        own = self.thread[len(self.thread) - detail.received :]
        system = self.system[: detail.received_lead] if detail.received_system else []
        return [*system, *(loads(self.texts[detail.received_text]) if detail.received_text else own)]

    @property
    def fates(self) -> list[tuple[str, Explanation]]:
        """What became of each message of the thread, and why."""
        fates: list[tuple[str, Explanation]] = [
            (fate, reason) for start, end, fate, reason in self.detail.marks for _ in range(start, end)
        ]
        # Where two layers quote a message, the one that has a word of its own is named, or else the later one.
        for name in sorted(self.layers, key=lambda name: [*_FATES].index(name) if name in _FATES else -1):
            fate = _FATES.get(name, "quoted")
            for item in self.layers[name].items:
                if item.span and item.position is not None and fates[item.position][0] not in ("kept", "shortened"):
                    values = (item.score,) if fate == "retrieved" else (name,) if fate == "quoted" else ()
                    fates[item.position] = fate, because(fate, *values)
        return fates

    def as_json(self) -> Json:
        detail, blocks = self.detail, self.blocks
        joined = [self.dialect.replies.as_choice(self.reply)] if self.reply else []
        choices = loads(self.texts[detail.choices_text]) if detail.choices_text else joined
        layers = {
            name: {
                "tokens": layer.tokens,
                "allowed": layer.allowed,
                "note": str(layer.note),
                "lasts": layer.lasts,
                "scored": layer.is_scored,
                "steps": layer.steps,
                "items": [
                    {
                        "sent": item.span is not None,
                        "text": blocks[item.block][slice(*item.span)] if item.span else None,
                        **{key: getattr(item, key) for key in ("position", "origin", "score", "tokens")},
                    }
                    for item in layer.items
                ],
            }
            for name, layer in self.layers.items()
        }
        return overview(self.row) | {
            "dialect": detail.dialect,
            "route": {"reason": str(detail.route), "matched": detail.matched, "switched_from": detail.switched_from},
            "follows": detail.follows,
            "history": {"held_by": detail.history, "rule": str(detail.history_rule)},
            "budget_reason": str(detail.budget_reason),
            "window": detail.window,
            "ratio": detail.ratio,
            "notes": list(map(str, detail.notes)),
            "problem": str(detail.problem) or None,
            "marks": [
                {"start": start, "end": end, "fate": fate, "reason": str(reason)}
                for start, end, fate, reason in detail.marks
            ],
            "layers": layers,
            "received": self.received,
            "sent": self.sent,
            "rounds": self.rounds,
            "reply": choices[0] if choices else None,
            "other_choices": choices[1:],
            "finish_reason": detail.finish_reason or None,
        }

    def _body(self, envelope: str | None, messages: list[Json]) -> Json | None:
        if envelope is None:
            return None
        return self.dialect.requests.from_envelope(loads(self.texts[envelope]), messages, self.tools)


async def load_snapshot(store: Store, row: Json) -> Snapshot:
    session = row["session"]
    found = await store.reader.texts(session, [row["detail"]])
    detail = detail_from(found[row["detail"]])
    found |= await store.reader.texts(session, referred_to(detail))
    shortened = loads(found[detail.shortened_text]) if detail.shortened_text else []
    found |= await store.reader.texts(session, [id for _, id in shortened])
    shared = dict(
        tuple(r)
        for r in await store.database.rows(
            select(prompts).where(prompts.c.id.in_({row["system"], row["tools"]} - {None}))
        )
    )
    last = row["reply"] or row["leaf"]
    raws = [node.raw for node in await store.reader.thread(session, last, DIALECTS[detail.dialect])] if last else []
    return assembled(row, found, shared, raws)


def assembled(row: Json, texts: Mapping[str, str], prompts: Mapping[str, str], raws: list[Json]) -> Snapshot:
    """`raws` is the thread, with its reply if it has one."""
    detail = detail_from(texts[row["detail"]])
    stable = decoded(texts[detail.stable_layers_text], dict[str, LayerRecord]) if detail.stable_layers_text else {}
    shortened = loads(texts[detail.shortened_text]) if detail.shortened_text else []
    if detail.first_text:
        raws = [loads(texts[detail.first_text]), *raws[1:]]
    asked = len(raws) - detail.replies * bool(row["reply"])
    return Snapshot(
        row,
        detail,
        loads(prompts[row["system"]]) if row["system"] else [],
        loads(prompts[row["tools"]]) if row["tools"] else None,
        raws[:asked],
        raws[asked:],
        layers_in(detail, stable),
        {position: loads(texts[id]) for position, id in shortened},
        texts,
    )


def referred_to(detail: Detail) -> list[str]:
    named = (getattr(detail, name) for name in detail.__struct_fields__ if name.endswith("_text"))
    return [
        *filter(None, named),
        *(id for _, _, id in detail.blocks),
        *(id for done in detail.rounds for _, id in done.calls),
        *(done.step for done in detail.rounds if done.step),
        *(id for _, id in detail.with_blocks + detail.with_cache_marks),
    ]
