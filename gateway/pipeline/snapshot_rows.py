"""Turns an attempt, and what came of it, into rows."""

import time
from collections.abc import Mapping
from functools import partial
from itertools import chain, islice

from msgspec.structs import replace

from gateway.core.credentials import credentials_in
from gateway.pipeline.attempt import Attempt, summary_shape
from gateway.pipeline.exchange import Exchange, Round
from gateway.pipeline.summariser import summariser_of
from gateway.snapshots.detail import Detail, ItemRecord, LayerRecord, RoundRecord
from gateway.snapshots.templates import template_of
from gateway.stats.bills import lifetime_flag
from gateway.store.rows import Row, Rows, encoded
from gateway.upstreams.limits import seems_truncated
from gateway.upstreams.tariffs import tariff_of
from policies.candidates import FRESH_LAYERS, Block, Item, Selection
from policies.dialects.cache_lifetime import marked_lifetime
from policies.planner.budget import is_cramped
from policies.planner.marks import window_marks
from policies.planner.plan import Plan
from policies.planner.render import prefix_at
from policies.schema.summary import Record
from policies.text.reasons import Explanation, because

_NOT_SENT_ITEMS = {"knowledge": 20}
_OTHERS_NOT_SENT = 3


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

    layers = _layers(plan)
    stable = {name: layer for name, layer in layers.items() if name not in FRESH_LAYERS and layer.items}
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
        blocks=[(written.block.tag, written.position, rows.text(written.text)) for written in plan.blocks],
        with_blocks=with_blocks,
        with_cache_marks=with_cache_marks,
        stable_layers_text=rows.json(stable) if stable else None,
        layers={name: layer for name, layer in layers.items() if name in FRESH_LAYERS and (layer.items or layer.note)},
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
        rounds=[_round(done, rows) for done in exchange.rounds],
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


def round_rows(exchange: Exchange) -> list[Row]:
    """For `model_calls`: the requests after the first are the gateway's own."""
    attempt, ends = exchange.attempt, [*(done.at for done in exchange.rounds[1:]), time.time()]
    return [
        {"at": done.at, "purpose": "recall", "policy": attempt.route.policy, "model": attempt.target.model}
        | {"error": None if done.reader.complete else exchange.outcome, "ms": _ms(end - done.at)}
        | {
            "prompt_tokens": done.reader.usage.prompt or done.tokens_sent * done.reader.complete,
            "cached_tokens": done.reader.usage.cached,
            "completion_tokens": done.reader.usage.completion or 0,
        }
        for done, end in zip(exchange.rounds, ends, strict=False)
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
        | dict.fromkeys((*unknown, "system", "tools", "leaf", "reply"))
    )


def _observations(attempt: Attempt, system: str | None) -> tuple[list[str], list[Explanation]]:
    """Flags to query by, and notes on what is degraded."""
    plan, conversation = attempt.plan, attempt.conversation
    inputs, state, checkpoint = plan.inputs, conversation.session.state, plan.checkpoint
    settings = inputs.policy.summary
    by_model = settings is not None and settings.method == "model"
    job = state.jobs.get(summary_shape(settings)) if settings and by_model else None
    continues = state.head.length > 0 and not conversation.side_request
    prompt = plan.tokens.get("system", 0) + inputs.tools
    flags = {
        "cut": plan.made_cut,
        "over_budget": plan.total > inputs.budget and not attempt.request.unmanaged,
        "cramped": plan.made_cut and is_cramped(inputs.budget, prompt),
        "unmanaged": bool(attempt.request.unmanaged),
        "switched": attempt.route.switched_from is not None,
        "repeated": inputs.repeated and conversation.thread[-1].awaits_reply,
        "branched": conversation.is_branch,
        "side_request": conversation.side_request,
        "system_changed": continues and state.system != system,
        "summary_behind": by_model and checkpoint is not None and checkpoint.summarised < checkpoint.cut,
        "summary_failed": job is not None and job.failures > 0,
        "window_unknown": attempt.budget.limit.context_window is None,
        "store_down": conversation.session.store_down,
    } | dict.fromkeys(attempt.retries, True)
    lifetime = marked_lifetime(attempt.sent.body)
    flags[lifetime_flag(lifetime)] = bool(lifetime) and lifetime in tariff_of(attempt.target).marked
    notes = list(attempt.notes)
    if flags["over_budget"]:
        notes.append(because("uncuttable") if inputs.policy.window else because("no_window"))
    if flags["cramped"]:
        notes.append(because("cramped", prompt, inputs.budget))
    if plan.gave_way:
        notes.append(because("layers_gave_way"))
    if flags["summary_behind"] and checkpoint:
        notes.append(because("summary_behind", checkpoint.summarised + 1, checkpoint.cut))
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


def _round(done: Round, rows: Rows) -> RoundRecord:
    calls = zip(done.calls, done.answers, strict=True)
    return RoundRecord([(f"{call.name}({call.arguments})", rows.text(text)) for call, text in calls], done.tokens_sent)


def _layers(plan: Plan) -> dict[str, LayerRecord]:
    texts, layers = {written.block: written.text for written in plan.blocks}, {}
    for name, selection in plan.selections.items():
        record = partial(_layer, name, selection, texts)
        if name == "transcript":
            # `fitted` is new each time, and would keep its request in memory.
            source = replace(selection, offer=replace(selection.offer, fitted=None))
            layers[name] = plan.inputs.thread[0].latest("transcript record", source, record)
        else:
            layers[name] = record()
    return layers


def _layer(name: str, selection: Selection, texts: Mapping[Block, str]) -> LayerRecord:
    def record(item: Item, span: tuple[int, int] | None) -> ItemRecord:
        origin = item.origin if item.position is None else ""
        return ItemRecord(item.block.tag, span, item.position, origin, round(item.score, 2), item.tokens)

    end = 0

    def span_of(item: Item) -> tuple[int, int]:
        # The transcript's items come in the order of its text, so each search starts where the last one ended.
        nonlocal end
        text = texts[item.block]
        start = text.find(item.text, end)
        start = start if start >= 0 else text.find(item.text)
        end = start + len(item.text)
        return start, end

    kept = {item.text for item in selection.kept}
    passed = chain((item for item in selection.offer.items if item.text not in kept), selection.offer.passed)
    items = [record(item, span_of(item)) for item in selection.kept]
    items += [record(item, None) for item in islice(passed, _NOT_SENT_ITEMS.get(name, _OTHERS_NOT_SENT))]
    return LayerRecord(selection.tokens, selection.allowed, selection.offer.note, items)


def _templates(attempt: Attempt, rows: Rows) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """Of the messages that blocks were put in front of, and of those whose cache marks were changed."""
    plan, window, with_blocks = attempt.plan, attempt.plan.window, []
    for position in sorted({block.position for block in plan.blocks}):
        place = window.place(position)
        sent, source = plan.messages[len(plan.inputs.system) + place], window.content(window.messages[place]).raw
        with_blocks.append((position, rows.json(template_of(sent, source, prefix_at(plan.blocks, position)))))
    pairs = (
        enumerate(zip(attempt.sent.messages, plan.messages, strict=True))
        if attempt.sent.messages is not plan.messages
        else ()
    )
    return with_blocks, [(n, rows.json(template_of(sent, source))) for n, (sent, source) in pairs if sent is not source]


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 1)
