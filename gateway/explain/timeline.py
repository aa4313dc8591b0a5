"""Tells a text's story within one session: where it was said, who saw it, and when and why it left."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from gateway.explain.findings import Finding, counted, layers_in_words
from gateway.explain.request_names import Names
from gateway.explain.traces import Stored, Traces
from gateway.explain.visibility import Sighting
from policies.text.jsontext import Json

_MOST_SAID = 5
_SPEAKERS = {"user": "The user said it", "assistant": "The assistant said it", "tool": "A tool returned it"}
_SHORTENED = {
    "an old result": "was replaced by a stub, as an old tool result",
    "too large to fit": "was too large to fit, and the part with the text was left out",
    "the rule for this tool": "lost it to the fields or template of its rule in tool_results.tools",
}
_WITHDRAWN = {
    "system": "the system prompt no longer holds it",
    "tools": "the tool definitions no longer hold it",
    "pins": "its pin was removed, or belongs to another user or session",
    "instructions": "this request's policy has other instructions",
    "profile": "the profile did not hold it, or this request's policy has none",
    "documents": "documents are searched afresh for each turn, and its passage was not chosen for this one",
    "summary": "a model wrote it into the summary, and the summary no longer holds it",
}


def story(traces: Traces, seen: list[Sighting]) -> list[Finding]:
    answered = [sighting for sighting in seen if sighting.answered]
    names = Names(traces)
    return [*_said(traces, seen), *_seen(names, answered), *_left(traces, names, seen), *_verdict(traces, names, seen)]


def runs(names: Names, seen: list[Sighting]) -> list[Json]:
    """Requests in a row that fared alike."""
    alike = groupby(seen, lambda s: (s.through, None if s.through else s.loss, s.answered))
    return [
        {"through": through, "cause": cause, "answered": answered}
        | {
            "requests": [
                {"snapshot": s.request.id, "turn": s.request.turn, "number": names.number(s.request)} for s in group
            ]
        }
        for (through, cause, answered), group in alike
    ]


def subject(seen: list[Sighting]) -> Sighting | None:
    """The request to be explained: the last of the conversation itself."""
    return next((s for s in reversed(seen) if "side_request" not in s.request.flags), seen[-1] if seen else None)


def _said(traces: Traces, seen: list[Sighting]) -> Iterator[Finding]:
    first: dict[str, tuple[Stored, Stored]] = {}
    visited = {""}
    for request, _ in traces.requests:
        form = request.reply or request.leaf or ""
        while form not in visited and (node := traces.nodes.get(form)) is not None:
            visited.add(form)
            if form in traces.said:
                first.setdefault(node.id, (node, request))
            form = node.parent
    places = sorted(first.values(), key=lambda pair: (pair[1].seq, pair[0].position))
    for node, request in places[:_MOST_SAID]:
        who = _SPEAKERS.get(node.role, f"It is in a {node.role} message,")
        text = f'{who} in message {node.position + 1}: "{traces.said[node.form]}"'
        yield Finding("said", node.role, text, request.id, node.position)
    if len(places) > _MOST_SAID:
        yield Finding("said", "more", f"It is in {counted(len(places) - _MOST_SAID, 'later message')} too.")
    for name in ("system", "tools"):
        if sighting := next((s for s in seen if name in s.through), None):
            excerpt = traces.prompts[getattr(sighting.request, name)]
            yield Finding("said", name, f'It is in {layers_in_words([name])}: "{excerpt}"', sighting.request.id)
    if sighting := next((s for s in seen if s.origins), None):
        yield Finding("said", "documents", f"It is in {', '.join(sighting.origins[:3])}.", sighting.request.id)


def _seen(names: Names, answered: list[Sighting]) -> Iterator[Finding]:
    for layer in dict.fromkeys(name for sighting in answered for name in sighting.through):
        having = [sighting.request for sighting in answered if layer in sighting.through]
        which = f"{counted(len(having), 'request')}: {names.some(having)}" if names.by_turn else names.some(having)
        text = f"The model saw it through {layers_in_words([layer])} in {which}."
        yield Finding("seen", layer, text, having[-1].id)


def _left(traces: Traces, names: Names, seen: list[Sighting]) -> Iterator[Finding]:
    """The last time that it left each layer that it is not in now. Retrieval and documents come and go by design."""
    answered = [sighting for sighting in seen if sighting.answered and "side_request" not in sighting.request.flags]
    for layer in dict.fromkeys(name for sighting in answered for name in sighting.through):
        if layer in ("retrieval", "documents") or layer in answered[-1].through:
            continue
        before, now = [pair for pair in pairwise(answered) if layer in pair[0].through][-1]
        code, why = "withdrawn", _WITHDRAWN.get(layer, "")
        if layer == "system":
            code, why = _system_gone(now)
        elif layer == "window" or (layer in ("transcript", "summary", "references") and now.loss == "not_in_thread"):
            code, why = _cause(traces, seen, now)
        elif layer == "transcript":
            code, why = "displaced", "the transcript had no room for all of the past, or it was struck"
        elif layer in ("summary", "references"):
            code, why = "displaced", "other entries took its room, a later statement replaced it, or it was struck"
        if before.request.policy != now.request.policy:
            why += f" (the policy changed from {before.request.policy} to {now.request.policy})"
        text = f"It left {layers_in_words([layer])} at {names.one(now.request)}: {why}."
        yield Finding("left", code, text, now.request.id, _position(now))


def _verdict(traces: Traces, names: Names, seen: list[Sighting]) -> Iterator[Finding]:
    if (last := subject(seen)) is None:
        yield Finding("verdict", "not_asked", "It is only in the last reply. No request has followed that.")
        return
    request, name = last.request, f"The last request ({names.one(last.request)}, policy {last.request.policy})"
    if last.through:
        outcome = "" if last.answered else f", but it ended as {request.outcome}, without an answer"
        text = f"{name} held it, through {layers_in_words(last.through)}{outcome}."
        yield Finding("verdict", "sent", text, request.id, _position(last))
    else:
        code, why = _cause(traces, seen, last)
        yield Finding("verdict", code, f"{name} did not hold it: {why}.", request.id, _position(last))
        if last.message is not None:
            yield from _not_brought_back(last, last.message.position)
    if "truncated" in request.flags:
        text = "The upstream reported far fewer tokens than it was sent, so it probably cut the prompt itself."
        yield Finding("cause", "truncated", f"{text} Set the model's context_window.", request.id)
    for note in last.detail.notes:
        yield Finding("note", "degraded", f"{note[:1].upper()}{note[1:]}.", request.id)


def _not_brought_back(last: Sighting, position: int) -> Iterator[Finding]:
    if (layer := last.detail.layers.get("retrieval")) is None:
        return
    items = [item for item in layer.items if item.position == position]
    if any(item.span for item in items):
        why = "it quoted another part of that message"
    elif items:
        why = f"it found the message (score {items[0].score:g}), but had no room for it"
    else:
        why = f"it chose {counted(len([i for i in layer.items if i.span]), 'other passage')}" if layer.items else ""
    text = f"Retrieval did not bring it back: {why or layer.note}."
    yield Finding("cause", "not_retrieved", text, last.request.id, position)


def _cause(traces: Traces, seen: list[Sighting], now: Sighting) -> tuple[str, str]:
    if now.message is not None:
        cut = now.reason.replace("left the window", "was cut", 1)
        what = cut if now.loss == "cut" else _SHORTENED.get(now.reason, f"was shortened ({now.reason})")
        return str(now.loss), f"message {now.message.position + 1} {what}"
    earlier = [sighting for sighting in seen if sighting.request.seq < now.request.seq]
    if now.loss == "not_in_thread":
        return _parting(traces, earlier, now)
    layer = next(sighting.through[0] for sighting in reversed(earlier) if sighting.through)
    return _system_gone(now) if layer == "system" else ("withdrawn", _WITHDRAWN.get(layer, "its source has gone"))


def _system_gone(now: Sighting) -> tuple[str, str]:
    if now.request.system:
        return "system_changed", "the client sent another system prompt"
    return "system_vanished", "the client sent no system prompt, and it holds the history, so none was added"


def _parting(traces: Traces, earlier: list[Sighting], now: Sighting) -> tuple[str, str]:
    """How the thread came to be one without the text."""
    held = [(s.request, s.message) for s in earlier if s.message is not None]
    held += [
        (r, traces.nodes[r.reply]) for r, _ in traces.requests if r.reply in traces.said and r.seq < now.request.seq
    ]
    source, message = max(held, key=lambda pair: pair[0].seq)
    parted = next((s for s in earlier if s.request.seq > source.seq), now)
    old, new = _path(traces, source.reply or source.leaf), _path(traces, parted.request.leaf)
    shared = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a.id != b.id), min(len(old), len(new)))
    if "side_request" in source.flags:
        return "side_request", "it was only in a request beside the conversation, such as one for a title"
    if "idle_timeout" in parted.detail.history_rule:
        return "idle_timeout", "the conversation started afresh after the policy's idle_timeout"
    if not source.reply and parted.detail.history == "gateway" and shared <= message.position:
        return "turn_failed", f"its request ended as {source.outcome}, and such a turn does not join the thread"
    if not shared and len(new) > 1 and any((node.role, node.text) == (new[0].role, new[0].text) for node in old[1:]):
        return "client_trimmed", "the client dropped the start of its own history. `history: gateway` would restore it"
    if not shared and len(old) > 1 and len(new) == 1:
        rule = parted.detail.history_rule
        why = f"the client sent one message and no history ({rule}). If that was no edit, set `history: gateway`"
        return "no_history", why
    change = "regenerated or changed" if shared < len(old) and old[shared].role == "assistant" else "edited or removed"
    return "branch", f"it is on a branch that was left when message {shared + 1} was {change}"


def _path(traces: Traces, form: str | None) -> list[Stored]:
    path = []
    while (node := traces.nodes.get(form or "")) is not None:
        path.append(node)
        form = node.parent
    return path[::-1]


def _position(sighting: Sighting) -> int | None:
    return None if sighting.message is None else int(sighting.message.position)
