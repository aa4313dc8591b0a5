"""Tells a text's story within one session: where it was said, who saw it, and when and why it left."""

from collections.abc import Iterator
from itertools import groupby, pairwise, zip_longest

from gateway.explain.findings import Finding, places, worded
from gateway.explain.request_names import Names
from gateway.explain.traces import Stored, Traces
from gateway.explain.visibility import Sighting, source_name
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, Reason, because, involves

_MOST_SAID, _MOST_LAPSES = 5, 20
_SPEAKERS = ("user", "assistant", "tool")
_SHORTENED = ("old_result", "too_large", "tool_rule")
_Gap = tuple[list[Sighting], Sighting | None]


def story(traces: Traces, seen: list[Sighting]) -> list[Finding]:
    answered = [sighting for sighting in seen if sighting.answered]
    names = Names(traces)
    past = [*_said(traces, seen), *_seen(names, answered), *_earlier_lapses(traces, names, seen)]
    return [*past, *_left(traces, names, seen), *_verdict(traces, names, seen)]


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


def lapse(seen: list[Sighting]) -> list[Sighting]:
    """The last requests in a row that lacked the text, if it was then said again and all since have held it."""
    lacking, having = _last_gap(seen)
    return lacking if having and _was_said_again(seen, lacking, having) else []


def _gaps(seen: list[Sighting]) -> list[_Gap]:
    """Each run of requests that lacked the text, with the one after it, if there is one."""
    asked = (sighting for sighting in seen if "side_request" not in sighting.request.flags)
    groups = [list(group) for _, group in groupby(asked, lambda sighting: bool(sighting.through))]
    following = (group[0] for group in groups[1:])
    return [(group, after) for group, after in zip_longest(groups, following) if not group[0].through]


def _last_gap(seen: list[Sighting]) -> _Gap:
    return next(reversed(_gaps(seen)), ([], None))


def _was_said_again(seen: list[Sighting], lacking: list[Sighting], having: Sighting) -> bool:
    if not having.is_sent_as_message or (again := having.message) is None:
        return False
    if _was_restored(having) or (lacking[-1].message is not None and lacking[-1].message.form == again.form):
        return False
    earlier = (s.message for s in seen if s.request.seq < having.request.seq and s.message is not None)
    return not any(message.id == again.id for message in earlier)


def _was_restored(sighting: Sighting) -> bool:
    """The message came from the stored thread, and was not among those that the client sent."""
    marks, message = sighting.detail.marks, sighting.message
    return message is not None and bool(marks) and message.position < marks[-1][1] - sighting.detail.received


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
    # A client that trims its history sends the same message at a new place, which is not saying it again.
    firsts: list[tuple[Stored, Stored]] = []
    for node, request in sorted(first.values(), key=lambda pair: (pair[1].seq, pair[0].position)):
        alike = {other.id for other, _ in firsts[:_MOST_SAID] if (other.role, other.text) == (node.role, node.text)}
        if not alike or any(earlier.id in alike for earlier in _path(traces, node.parent)):
            firsts.append((node, request))
    for node, request in firsts[:_MOST_SAID]:
        code = f"said.{node.role if node.role in _SPEAKERS else 'other'}"
        text = because(code, node.position + 1, traces.said[node.form], node.role)
        yield Finding("said", node.role, text, request.id, node.position)
    if len(firsts) > _MOST_SAID:
        yield Finding("said", "more", because("said.later", len(firsts) - _MOST_SAID))
    for name in ("system", "tools"):
        if sighting := next((s for s in seen if name in s.through), None):
            excerpt = traces.prompts[getattr(sighting.request, name)]
            yield Finding("said", name, because("said.prompt", places([name]), excerpt), sighting.request.id)
    if sighting := next((s for s in seen if s.origins), None):
        code = "documents" if "documents" in sighting.through else sighting.through[-1]
        yield Finding("said", code, because("said.sources", ", ".join(sighting.origins[:3])), sighting.request.id)


def _seen(names: Names, answered: list[Sighting]) -> Iterator[Finding]:
    for layer in dict.fromkeys(name for sighting in answered for name in sighting.through):
        having = [sighting.request for sighting in answered if layer in sighting.through]
        through, which = places([layer]), names.some(having)
        text = (
            because("seen_in_turns", through, len(having), which) if names.by_turn else because("seen", through, which)
        )
        yield Finding("seen", layer, text, having[-1].id)


def _earlier_lapses(traces: Traces, names: Names, seen: list[Sighting]) -> Iterator[Finding]:
    """Each time that the text had to be said again, before the one that the verdict tells of."""
    lapses = [lacking for lacking, having in _gaps(seen)[:-1] if having and _was_said_again(seen, lacking, having)]
    if len(lapses) > _MOST_LAPSES:
        yield Finding("note", "more_lapses", because("more_lapses", len(lapses) - _MOST_LAPSES))
    for lacking in lapses[-_MOST_LAPSES:]:
        code, why = _cause(traces, seen, lost := lacking[-1])
        text = because("earlier_lapse", names.some(sighting.request for sighting in lacking), why)
        yield Finding("cause", code, text, lost.request.id, _position(lost))


def _left(traces: Traces, names: Names, seen: list[Sighting]) -> Iterator[Finding]:
    """The last time that it left each layer that it is not in now. What is found for a turn comes and goes."""
    answered = [sighting for sighting in seen if sighting.answered and "side_request" not in sighting.request.flags]
    for layer in dict.fromkeys(name for sighting in answered for name in sighting.through):
        if layer in ("documents", "recall_tool") or layer in answered[-1].through:
            continue
        before, now = [pair for pair in pairwise(answered) if layer in pair[0].through][-1]
        lasts = before.lasts(layer)
        if lasts == "turn" or (lasts == "cut" and "window" in now.through):
            continue
        code, why = "withdrawn", _withdrawn(layer)
        if layer == "system":
            code, why = _system_gone(now)
        elif layer == "window" and now.kept_for and now.message is not None:
            code, why = "kept_step", because("stayed_as_step", now.message.position + 1, places([now.kept_for]))
        elif layer == "window" or (lasts == "cut" and now.loss == "not_in_thread"):
            code, why = _cause(traces, seen, now)
        elif lasts == "cut":
            code, why = "displaced", worded("displaced", layer, because("displaced.entries"))
        if before.request.policy != now.request.policy:
            why = because("policy_changed", why, before.request.policy, now.request.policy)
        text = because("left", places([layer]), names.one(now.request), why)
        yield Finding("left", code, text, now.request.id, _position(now))


def _verdict(traces: Traces, names: Names, seen: list[Sighting]) -> Iterator[Finding]:
    if (last := subject(seen)) is None:
        yield Finding("verdict", "not_asked", because("not_asked"))
        return
    request, name = last.request, (names.one(last.request), last.request.policy)
    if last.through:
        values = (*name, places(last.through))
        text = because("held", *values) if last.answered else because("held_unanswered", *values, request.outcome)
        yield Finding("verdict", "sent", text, request.id, _position(last))
        if last.kept_for and last.message is not None:
            why = because("stayed_as_step", last.message.position + 1, places([last.kept_for]))
            yield Finding("note", "kept_step", because("note", why), request.id, _position(last))
        gap, after = _last_gap(seen)
        if gap and after and gap[-1].loss == "not_in_thread" and _was_restored(after):
            text = because("restored", names.some(s.request for s in gap), names.one(after.request))
            yield Finding("note", "restored", text, after.request.id, _position(after))
        if lacking := lapse(seen):
            code, why = _cause(traces, seen, lost := lacking[-1])
            text = because("said_again", names.some(sighting.request for sighting in lacking), why)
            yield Finding("cause", code, text, lost.request.id, _position(lost))
            if lost.message is not None:
                yield from _not_brought_back(lost, lost.message.position)
    else:
        code, why = _cause(traces, seen, last)
        yield Finding("verdict", code, because("not_held", *name, why), request.id, _position(last))
        if last.message is not None:
            yield from _not_brought_back(last, last.message.position)
    if "truncated" in request.flags:
        yield Finding("cause", "truncated", because("truncated"), request.id)
    if last.detail.rounds:
        calls = "; ".join(call for done in last.detail.rounds for call, _ in done.calls)
        yield Finding("note", "recall_tool", because("model_asked", calls), request.id)
    for note in last.detail.notes:
        yield Finding("note", "degraded", because("note", note), request.id)


def _not_brought_back(last: Sighting, position: int) -> Iterator[Finding]:
    """For each layer that searches the thread for the turn."""
    for name, layer in last.layers.items():
        if layer.lasts != "turn" or not layer.quotes_thread:
            continue
        items = [item for item in layer.items if item.position == position]
        if any(item.span for item in items):
            why: Explanation = because("other_part")
        elif items:
            why = because("no_room", items[0].score)
        else:
            why = because("other_passages", len([i for i in layer.items if i.span])) if layer.items else layer.note
        text = because("not_brought_back", places([source_name(name)]), why)
        yield Finding("cause", "not_retrieved", text, last.request.id, position)


def _cause(traces: Traces, seen: list[Sighting], now: Sighting) -> tuple[str, Reason]:
    if now.message is not None:
        number, reason = now.message.position + 1, now.reason
        if isinstance(reason, Reason) and reason.code == "left_window":
            return "cut", because("lost.cut", number, *reason.values)
        if isinstance(reason, Reason) and reason.code in _SHORTENED:
            return "shortened", because(f"lost.{reason.code}", number)
        return str(now.loss), because("lost.shortened", number, reason)
    earlier = [sighting for sighting in seen if sighting.request.seq < now.request.seq]
    if now.loss == "not_in_thread":
        return _parting(traces, earlier, now)
    layer = next(sighting.through[0] for sighting in reversed(earlier) if sighting.through)
    return _system_gone(now) if layer == "system" else ("withdrawn", _withdrawn(layer))


def _system_gone(now: Sighting) -> tuple[str, Reason]:
    if now.request.system:
        return "system_changed", because("system_changed")
    return "system_vanished", because("system_vanished")


def _parting(traces: Traces, earlier: list[Sighting], now: Sighting) -> tuple[str, Reason]:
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
        return "side_request", because("side_request")
    if involves(parted.detail.history_rule, "idle_timeout"):
        return "idle_timeout", because("started_afresh")
    is_unanswered = source.outcome != "ok" or (not source.reply and parted.detail.history == "gateway")
    if is_unanswered and shared <= message.position:
        return "turn_failed", because("turn_failed", source.outcome)
    begins_later = len(new) > 1 and any((node.role, node.text) == (new[0].role, new[0].text) for node in old[1:])
    if "trimmed" in parted.request.flags or (begins_later and not shared):
        return "client_trimmed", because("client_trimmed")
    if not shared and len(old) > 1 and len(new) == 1:
        return "no_history", because("no_history", parted.detail.history_rule)
    regenerated = shared < len(old) and old[shared].role == "assistant"
    return "branch", because("branch.regenerated" if regenerated else "branch.edited", shared + 1)


def _withdrawn(layer: str) -> Reason:
    return worded("withdrawn", layer, because("withdrawn.layer", layer))


def _path(traces: Traces, form: str | None) -> list[Stored]:
    path = []
    while (node := traces.nodes.get(form or "")) is not None:
        path.append(node)
        form = node.parent
    return path[::-1]


def _position(sighting: Sighting) -> int | None:
    return None if sighting.message is None else int(sighting.message.position)
