"""Turns an attempt, and what came of it, into rows."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from gateway.core.credentials import credentials_in
from gateway.pipeline.attempt import Attempt, summary_shape
from gateway.pipeline.exchange import Exchange, Round
from gateway.pipeline.summariser import summariser_of
from gateway.snapshots.detail import Detail, ItemRecord, LayerRecord, RoundRecord
from gateway.snapshots.templates import template_of
from gateway.stats.bills import lifetime_flag
from gateway.store.quotes import places_in
from gateway.store.rows import Row, Rows, encoded
from gateway.upstreams.limits import seems_truncated
from gateway.upstreams.tariffs import tariff_of
from policies.candidates import Section
from policies.dialects.dialect import Dialect
from policies.layers.base import Layer
from policies.layers.registry import layers_of
from policies.planner.budget import is_cramped
from policies.planner.marks import window_marks
from policies.planner.plan import Plan
from policies.schema.summary import Record
from policies.text.jsontext import digest
from policies.text.reasons import Explanation, because


def add_system(rows: Rows, attempt: Attempt) -> str | None:
    """Returns the id of the system prompt, if there is one."""
    system, cached = attempt.conversation.system, attempt.conversation.session.cached
    if cached.system is system and cached.system_id and cached.system_id in rows.stored:
        return cached.system_id
    return rows.prompt(attempt.request.identity.tenant, [message.raw for message in system]) if system else None


def plan_row(attempt: Attempt, rows: Rows) -> tuple[Row, Detail]:
    """All that is known before the upstream answers."""
    request, conversation, plan, route = attempt.request, attempt.conversation, attempt.plan, attempt.route
    tenant, thread, tools = request.identity.tenant, conversation.thread, attempt.options.tools
    system = add_system(rows, attempt)
    flags, notes = _observations(attempt, system)
    row = bare_row(attempt.id, request.at, request.config.version) | {
        "policy": route.policy,
        "model": attempt.target.model,
        "stream": attempt.options.stream,
        "turn": thread[-1].turn if thread else 0,
        "budget": attempt.budget.tokens,
        "tokens_received": attempt.tokens_received,
        "tokens_history": attempt.tokens_history,
        "tokens_sent": plan.total,
        "sources": encoded(plan.tokens),
        "flags": " ".join(flags),
        "system": system,
        "tools": rows.prompt(tenant, tools) if tools else None,
        "leaf": thread[-1].form if thread else None,
    }

    stable, fresh = _layers(plan, rows)
    blocks = [(block.tag, block.position, rows.text(block.text, block.text_id)) for block in plan.blocks]
    for section in (section for section in plan.sections if section.text and section.text_id in rows.texts):
        rows.quoting(section.text_id, places_in(section))
    shortened = [(position, rows.json(form.content.raw)) for position, form in plan.window.shortened.items()]
    envelope, received_envelope = map(request.dialect.requests.envelope, (attempt.sent.body, request.body))
    with_blocks, with_cache_marks = _templates(attempt, rows)
    sent = len(request.messages)
    as_sent = conversation.history == "client" or request.messages.raws == [m.raw for m in thread[len(thread) - sent :]]
    return row, Detail(
        dialect=request.dialect.name,
        route=route.reason,
        matched=route.matched,
        switched_from=route.switched_from,
        follows=attempt.follows,
        history=conversation.history,
        history_rule=conversation.rule,
        budget_reason=attempt.budget.reason,
        window=attempt.budget.limit.context_window,
        ratio=attempt.budget.limit.ratio,
        notes=notes,
        envelope_text=rows.json(envelope),
        received_envelope_text=None if received_envelope == envelope else rows.json(received_envelope),
        received=sent,
        received_text=None if as_sent else rows.json(request.messages.raws),
        start=plan.inputs.start,
        first_text=rows.json(thread[0].raw) if conversation.stored_as and not plan.inputs.start else None,
        received_system=bool(request.system) or not conversation.system,
        received_lead=len(request.system) if request.previous else None,
        added_tool_text=rows.json(attempt.sent.body["tools"][-1]) if plan.offers_recall else None,
        layout=attempt.sent.layout,
        marks=[(mark.start, mark.end, mark.fate, mark.reason) for mark in window_marks(plan)],
        shortened_text=rows.json(shortened) if shortened else None,
        blocks=blocks,
        block_offsets=_offsets(plan),
        with_blocks=with_blocks,
        with_cache_marks=with_cache_marks,
        stable_layers_text=stable,
        layers=fresh,
    )


def with_reply(detail: Detail, exchange: Exchange, rows: Rows, *, joined: int) -> Detail:
    """`joined` is the number of messages that the reply added to the thread."""
    reader, problem, read = exchange.reader, exchange.problem, exchange.attempt.request.dialect.read
    choices = reader.choices()
    for secret in (*credentials_in(exchange.attempt.request.headers), exchange.attempt.target.key):
        problem = (
            problem.replace(secret, "(key)") if isinstance(problem, str) and secret and len(secret) > 3 else problem
        )
    is_silent = (
        exchange.rounds and exchange.outcome == "ok" and all(c.is_empty_reply for c in map(read, reader.reply()))
    )
    return replace(
        detail,
        notes=[*detail.notes, because("recall.no_answer")] if is_silent else detail.notes,
        problem=problem,
        rounds=[_round(done, exchange.attempt.request.dialect, rows) for done in exchange.rounds],
        choices_text=rows.json(choices) if len(choices) > bool(joined) else None,
        replies=joined or 1,
        finish_reason=next(iter(reader.finish_reasons.values()), "")[:40],
    )


def outcome_columns(exchange: Exchange, flags: str) -> Row:
    """What may still change after the turn is committed: a stream's usage comes after its last choice."""
    usage, attempt, first = exchange.first_reader.usage, exchange.attempt, exchange.first_token_at
    reported = exchange.comparable_prompt_tokens
    # Some servers report only the tokens that they did not have cached.
    read = (reported or 0) + (usage.cached or 0)
    truncated = (
        reported
        and seems_truncated(attempt.plan.total, read)
        and seems_truncated(attempt.plan.total - attempt.old_reasoning, read)
    )
    return {
        "outcome": exchange.outcome,
        "status": exchange.status,
        "flags": f"{flags} truncated".strip() if truncated else flags,
        "prompt_tokens": usage.prompt,
        "cached_tokens": usage.cached,
        "cache_write_tokens": usage.cache_write,
        "completion_tokens": usage.completion,
        "first_token_ms": _ms(first - exchange.sent_at) if first and exchange.status == 200 else None,
        "upstream_ms": _ms(time.perf_counter() - exchange.sent_at),
        "gateway_ms": _ms(exchange.sent_at - attempt.started),
    }


def round_rows(exchange: Exchange, stored: int) -> list[Row]:
    """For `model_calls`: the requests after the first are the gateway's own.

    Each has the output that asked for it, since the last reply would have been paid for without the gateway too.
    `stored` is how many tokens of the first request the provider's cache should hold.
    """
    attempt, ends = exchange.attempt, [*(done.at for done in exchange.rounds[1:]), time.time()]
    asking = [exchange.first_reader, *(done.reader for done in exchange.rounds)]
    return [
        {"at": done.at, "purpose": "recall", "policy": attempt.route.policy, "model": attempt.target.model}
        | {"error": None if done.reader.complete else exchange.outcome, "ms": _ms(end - done.at)}
        | {
            "prompt_tokens": done.reader.usage.prompt or done.tokens_sent * done.reader.complete,
            "cached_tokens": stored if done.reader.usage.cached is None else done.reader.usage.cached,
            "completion_tokens": asked.usage.completion or 0,
        }
        for done, asked, end in zip(exchange.rounds, asking, ends, strict=False)
    ]


def bare_row(id: str, at: float, config: str) -> Row:
    """Every column, since the rows of one statement must all have the same."""
    numbers = (
        "status",
        "turn",
        "budget",
        "tokens_received",
        "tokens_history",
        "tokens_sent",
        "upstream_ms",
        "gateway_ms",
    )
    unknown = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens", "first_token_ms")
    return (
        {"id": id, "at": at, "config": config, "outcome": "refused", "stream": False, "sources": "{}"}
        | dict.fromkeys(("policy", "model", "flags"), "")
        | dict.fromkeys(numbers, 0)
        | dict.fromkeys(("tokens_reusable", "tokens_stored", "history_reusable"))
        | dict.fromkeys((*unknown, "system", "tools", "leaf", "reply"))
    )


def _observations(attempt: Attempt, system: str | None) -> tuple[list[str], list[Explanation]]:
    """Flags to query by, and notes on what is degraded."""
    plan, conversation = attempt.plan, attempt.conversation
    inputs, state, checkpoint = plan.inputs, conversation.session.state, plan.checkpoint
    settings = attempt.summary_by_model
    job = state.jobs.get(summary_shape(settings)) if settings else None
    continues = state.head.length > 0 and not conversation.side_request
    prompt = plan.tokens.get("system", 0) + inputs.tools
    flags = {
        "cut": plan.made_cut,
        "over_budget": plan.total > inputs.budget and not attempt.request.unmanaged,
        "cramped": plan.made_cut and is_cramped(inputs.budget, prompt),
        "unmanaged": bool(attempt.request.unmanaged),
        "switched": attempt.route.switched_from is not None,
        "repeated": inputs.repeated and conversation.thread[-1].awaits_reply,
        conversation.departure: conversation.is_branch,
        "side_request": conversation.side_request,
        "system_changed": continues and state.system != system,
        "summary_behind": settings is not None and checkpoint is not None and inputs.summary.covered < checkpoint.cut,
        "summary_failed": job is not None and job.failures > 0,
        "window_unknown": attempt.budget.limit.context_window is None,
        "layer_failed": any(section.has_failed for section in plan.sections),
        "store_down": conversation.session.store_down,
    } | dict.fromkeys(attempt.retries, True)
    lifetime = attempt.sent.lifetime
    flags[lifetime_flag(lifetime)] = bool(lifetime) and lifetime in tariff_of(attempt.target).marked
    notes = list(attempt.notes)
    if flags["over_budget"]:
        notes.append(because("uncuttable") if inputs.policy.window else because("no_window"))
    if flags["cramped"]:
        notes.append(because("cramped", prompt, inputs.budget))
    if plan.gave_way:
        notes.append(because("layers_gave_way"))
    if flags["summary_behind"] and checkpoint:
        notes.append(because("summary_behind", inputs.summary.covered + 1, checkpoint.cut))
        notes += _unasked(attempt, "summary", settings)
    notes += _unasked(attempt, "profile", inputs.policy.profile if attempt.profile else None)
    if flags["summary_failed"] and job:
        notes.append(because("summary_failed", job.failures, job.error))
    return [name for name, raised in flags.items() if raised], notes


def _unasked(attempt: Attempt, layer: str, settings: Record | None) -> list[Explanation]:
    """A note on why the layer's model may not be called, if that is so."""
    if settings is None or settings.method != "model":
        return []
    requester = attempt.request.requester(attempt.policy)
    obstacle = requester.obstacle(summariser_of(attempt.request.config, settings, requester))
    return [because("of_layer", layer, because("own_call.rules", obstacle))] if obstacle else []


def _round(done: Round, dialect: Dialect, rows: Rows) -> RoundRecord:
    calls = []
    for call, answer in zip(done.calls, done.answers, strict=True):
        calls.append((f"{call.name}({call.arguments})", id := rows.text(answer.text)))
        rows.quoting(id, places_in(answer))
    step = rows.json([raw for raw in done.step if not dialect.read(raw).results])
    return RoundRecord(calls, done.tokens_sent, step, done.form)


def _layers(plan: Plan, rows: Rows) -> tuple[str | None, dict[str, LayerRecord]]:
    """The id of the record of the layers that stay the same between cuts, and the records of the others."""
    layers = {layer.name: layer for layer in layers_of(plan.inputs.policy).all}
    fresh = [section for section in plan.sections if layers[section.layer].lasts == "turn"]
    stable = [section for section in plan.sections if layers[section.layer].lasts != "turn"]

    def written() -> tuple[str, str]:
        records = _records(stable, layers)
        return (text := encoded(records) if records else ""), digest(text)

    text, id = plan.inputs.thread[0].latest("layer records", stable, written) if stable else ("", "")
    return rows.text(text, id) if text else None, _records(fresh, layers)


def _records(sections: list[Section], layers: Mapping[str, Layer[Any]]) -> dict[str, LayerRecord]:
    """An item's span is within all the blocks of its tag, one after the other."""
    records: dict[str, LayerRecord] = {}
    lengths: Counter[str] = Counter()
    for section in sections:
        start, layer = lengths[section.tag], layers[section.layer]
        lengths[section.tag] += len(section.text)
        # What is found for a turn is listed best first, and all else as the model reads it.
        sent = section.items if layer.lasts == "turn" else sorted(section.items, key=lambda item: item.span or ())
        items = [
            ItemRecord(
                section.tag,
                item.span and (start + item.span[0], start + item.span[1]),
                item.position,
                item.origin if item.position is None else "",
                item.score,
                item.tokens,
            )
            for item in (*sent, *section.passed)
        ]
        if section.text and not section.items:
            # A footer is one line, without a block around it.
            items.append(
                ItemRecord(section.tag, (start, start + len(section.text.rstrip())), None, "", 0, section.tokens)
            )
        steps = sorted(step.position or 0 for step in section.steps if step.tokens)
        if not (items or steps or section.note or section.layer in records):
            continue
        old = records.get(section.layer, LayerRecord(allowed=section.allowed))
        records[section.layer] = LayerRecord(
            tokens=old.tokens + section.size,
            allowed=old.allowed,
            note=section.note or old.note,
            items=old.items + items,
            steps=old.steps + steps,
            lasts=layer.lasts,
            quotes_thread=layer.quotes_thread,
        )
    return records


def _offsets(plan: Plan) -> list[int]:
    offsets, lengths = [], Counter[tuple[str, int]]()
    for block in plan.blocks:
        offsets.append(lengths[block.tag, block.position])
        lengths[block.tag, block.position] += len(block.text)
    return offsets if any(offsets) else []


def _templates(attempt: Attempt, rows: Rows) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """Of the messages that blocks were put in front of, and of those whose cache marks were changed."""
    plan, window, with_blocks = attempt.plan, attempt.plan.window, []
    for position in sorted({block.position for block in plan.blocks}):
        place = window.place(position)
        sent, source = plan.messages[len(plan.inputs.system) + place], window.content(window.messages[place]).raw
        with_blocks.append(
            (position, rows.json(template_of(sent, source, [b.text for b in plan.blocks if b.position == position])))
        )
    pairs = (
        enumerate(zip(attempt.sent.messages, plan.messages, strict=True))
        if attempt.sent.messages is not plan.messages
        else ()
    )
    return with_blocks, [(n, rows.json(template_of(sent, source))) for n, (sent, source) in pairs if sent is not source]


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 1)
