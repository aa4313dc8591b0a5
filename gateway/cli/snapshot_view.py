"""A snapshot, for a person at a terminal."""

import textwrap

from gateway.cli.terminal import one_line, say, when
from gateway.snapshots.problems import error_message
from policies.dialects.content import Opaque
from policies.dialects.dialect import Content
from policies.dialects.known import DIALECTS
from policies.text.jsontext import Json

_LONGEST_LIST = 12


def session_name(row: Json) -> str:
    name = row["session_id"] or f"(no id) {row.get('title', '')[:40]}".strip()
    return f"{name}/{row['agent_id']}" if row["agent_id"] else name


def say_snapshot(snapshot: Json, *, full: bool) -> None:
    say(f"Snapshot {snapshot['id']}  {when(snapshot['at'])}", style="bold")
    for label, text in _facts(snapshot):
        say(f"  {label:9} {text}")
    if snapshot["sent"] is None:
        return
    _heading("The thread")
    for mark in snapshot["marks"]:
        first, last = mark["start"] + 1, mark["end"]
        say(f"  {f'{first}' if first == last else f'{first}-{last}':>9}  {mark['fate']}: {mark['reason']}")
    for name, layer in snapshot["layers"].items():
        _say_layer(name, layer, full=full)
    _heading("Sent" if full else "Sent (--full prints it whole)")
    dialect = DIALECTS[snapshot["dialect"]]
    messages = [dialect.read(raw) for raws in dialect.requests.split(snapshot["sent"]) for raw in raws]
    hidden = range(0) if full else range(3, len(messages) - _LONGEST_LIST + 3)
    for n, message in enumerate(messages):
        if n not in hidden:
            _say_message(message, full=full)
        elif n == hidden.start:
            say(f"  {'…':>9}  {len(hidden)} more", style="dim")
    for n, done in enumerate(snapshot["rounds"], 1):
        _heading(f"Recall, round {n}: {done['tokens_sent']:,} tokens sent")
        if not done["calls"]:
            say("  The model was asked once more, and could not call the tool.", style="dim")
        for call in done["calls"]:
            say(f"  {'assistant':>9}  {_fitted(call['call'], full=full)}")
            say(f"  {'gateway':>9}  {_fitted(call['answer'], full=full)}")
    if snapshot["reply"]:
        _heading("Reply")
        for choice in (snapshot["reply"], *snapshot["other_choices"]):
            unreadable = dialect.messages.new("assistant", str(choice))
            for message in dialect.read_choice(choice) or [dialect.read(unreadable)]:
                _say_message(message, full=full)


def _facts(s: Json) -> list[tuple[str, str]]:
    status = f" (status {s['status']})" if s["status"] else ""
    problem = f": {one_line(error_message(s['problem']), 400)}" if s["problem"] else ""
    outcome = [("outcome", f"{s['outcome']}{status}{problem}")]
    if s["sent"] is None:
        return outcome
    matched = f" ({'; '.join(s['route']['matched'])})" if s["route"]["matched"] else ""
    switch = f"; switched from {s['route']['switched_from']}" if s["route"]["switched_from"] else ""
    ratio = f"; the model counts {s['ratio']:g} tokens for each of ours" if s["ratio"] != 1 else ""
    sources = ", ".join(f"{name} {tokens:,}" for name, tokens in s["sources"].items())
    usage = [
        f"{s[f'{name}_tokens']:,} {name}"
        for name in ("prompt", "cached", "completion")
        if s[f"{name}_tokens"] is not None
    ]
    first = f", first token after {s['first_token_ms']:,.0f} ms" if s["first_token_ms"] is not None else ""
    return [
        ("session", f"{session_name(s)}, turn {s['turn']}, user {s['user_id'] or '(none)'}, tenant {s['tenant']}"),
        ("history", f"{s['history']['held_by']}: {s['history']['rule']}"),
        ("policy", f"{s['policy']} (config {s['config']}), chosen by {s['route']['reason']}{matched}{switch}"),
        ("model", s["model"] + ("" if s["dialect"] == "chat" else f", by the {s['dialect'].capitalize()} API")),
        ("budget", f"{s['budget']:,}: {s['budget_reason']}{ratio}"),
        (
            "tokens",
            f"{s['tokens_received']:,} received, {s['tokens_history']:,} in the history, {s['tokens_sent']:,} sent",
        ),
        ("sent", sources),
        ("reported", (", ".join(usage) or "nothing") + ", before the recall rounds" * bool(s["rounds"])),
        ("time", f"{s['gateway_ms']:,.1f} ms in the gateway, {s['upstream_ms']:,.0f} ms upstream{first}"),
        *outcome,
        *([("follows", s["follows"])] if s["follows"] else ()),
        *([("flags", ", ".join(s["flags"]))] if s["flags"] else ()),
        *(("note", note) for note in s["notes"]),
    ]


def _say_layer(name: str, layer: Json, *, full: bool) -> None:
    _heading(
        f"{name.capitalize().replace('_', ' ')}: {layer['tokens']:,} tokens"
        + (f" ({layer['note']})" if layer["note"] else "")
    )
    if layer["steps"]:
        say(f"  {'kept':>9}  as steps: messages {', '.join(str(position + 1) for position in layer['steps'])}")
    items = layer["items"] if full else layer["items"][:_LONGEST_LIST]
    for item in items:
        place = "" if item["position"] is None else item["position"] + 1
        score = f"[{item['score']:g}] " if layer["scored"] else ""
        text = item["text"] if item["sent"] else f"not sent: {item['origin'] or 'this message'}"
        say(f"  {place:>9}  {score}{_fitted(text, full=full)}", style="" if item["sent"] else "dim")
    if len(items) < len(layer["items"]):
        say(f"  {'…':>9}  {len(layer['items']) - len(items)} more", style="dim")


def _say_message(message: Content, *, full: bool) -> None:
    media = [f"[{part.label}]" for part in message.media]
    calls = [f"{call.name}({call.arguments})" for call in message.calls]
    others = [f"[{part.label}]" for part in message.parts if isinstance(part, Opaque)]
    text = " ".join(filter(None, [*others, message.text, *media, *calls, *message.outputs]))
    say(f"  {one_line(message.role, 9):>9}  {_fitted(text, full=full)}")


def _fitted(text: str, *, full: bool) -> str:
    return textwrap.indent(text, " " * 13).lstrip(" ") if full else one_line(text, 100)


def _heading(text: str) -> None:
    say(f"\n{text}", style="bold")
