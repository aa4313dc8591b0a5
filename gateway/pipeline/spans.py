"""OpenTelemetry spans of a request, its plans, its upstream attempts, their recall rounds, and the summaries it starts.

A span holds ids, names and numbers. It never holds a message, a header or an error's words, which may quote either.
The provider is the gateway's own and not the global one, so no library adds spans with text to it.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points
from typing import Any

from cachetools import LRUCache
from opentelemetry.context import Context
from opentelemetry.propagate import extract
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, set_span_in_context
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Send

from gateway.pipeline.attempt import Attempt
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.summariser import SummaryRequest, SummaryResult
from gateway.pipeline.tracing import Tracing
from gateway.upstreams.catalogue import provider_of
from gateway.upstreams.paths import APIPath
from gateway.upstreams.target import Target
from policies.dialects.base import ReplyReader, Usage

Attributes = dict[str, Any]

_SERVICE = "context-mode-gateway"
_SNAPSHOT = "ctxmode.snapshot.id"
_LAST_EXPORT = 3
"""Seconds."""
_LONGEST = 256
"""Of a name that a client or an upstream has chosen."""
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
"""Where the conventions name a provider otherwise than LiteLLM does."""


class Spans(Tracing):
    def __init__(self, exporters: Sequence[str]) -> None:
        """Raises `KeyError` for an exporter that is not installed."""
        installed = entry_points(group="opentelemetry_traces_exporter")
        made = [installed[name].load()() for name in exporters]
        service = OTELResourceDetector().detect().attributes.get(SERVICE_NAME, _SERVICE)
        self._provider = TracerProvider(resource=Resource.create({SERVICE_NAME: service}), shutdown_on_exit=False)
        for exporter in made:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer(_SERVICE)
        self._request: ContextVar[Span] = ContextVar("request")
        self._parents: LRUCache[str, SpanContext] = LRUCache(10_000)
        """The requests' spans by snapshot, for summaries, which are written after their request has ended."""

    async def close(self) -> None:
        # The SDK would wait for a silent receiver for longer than a shutdown is allowed to take.
        sending = threading.Thread(target=self._provider.shutdown, daemon=True)
        sending.start()
        await asyncio.to_thread(sending.join, _LAST_EXPORT)

    @contextmanager
    def request(self, request: Request, path: APIPath, send: Send) -> Iterator[Send]:
        route, statuses = f"/v1/{path.endpoint}", []
        attributes = {"http.request.method": request.method, "http.route": route, "url.scheme": request.scope["scheme"]}
        caller = extract(request.headers, Context())
        span = self._tracer.start_span(f"{request.method} {route}", caller, SpanKind.SERVER, attributes)

        def send_noted(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
                span.set_attribute("http.response.status_code", message["status"])
                if snapshot := dict(message["headers"]).get(b"x-context-snapshot"):
                    span.set_attribute(_SNAPSHOT, snapshot.decode())
            return send(message)

        token = self._request.set(span)
        try:
            yield send_noted
        except BaseException as error:
            if not isinstance(error, ClientDisconnect):
                _mark_failed(span, type(error).__name__)
            raise
        finally:
            if statuses and statuses[0] >= 500:
                _mark_failed(span, str(statuses[0]))
            self._request.reset(token)
            span.end()

    @contextmanager
    def attempt(self, exchange: Exchange) -> Iterator[None]:
        request, sent_at = self._request.get(), time.time()
        planned_at = sent_at - (time.perf_counter() - exchange.attempt.started)
        self._parents[exchange.attempt.id] = request.get_span_context()
        try:
            yield
        finally:
            if request.is_recording():
                self._report(exchange, request, planned_at, sent_at)

    def summary(self, order: SummaryRequest, result: SummaryResult) -> None:
        known, call = self._parents.get(order.snapshot), result.call
        parent = set_span_in_context(NonRecordingSpan(known)) if known else extract(order.requester.headers, Context())
        usage = Usage(call["prompt_tokens"], call["cached_tokens"], None, call["completion_tokens"])
        attributes = _of_model(order.target) | _of_usage(usage)
        attributes |= {_SNAPSHOT: order.snapshot, "ctxmode.policy": order.policy}
        attributes["gen_ai.conversation.id"] = order.identity.session
        times = call["at"], time.time()
        self._add(call["purpose"], parent, SpanKind.CLIENT, times, attributes, "error" if result.error else "")

    def _report(self, exchange: Exchange, request: Span, planned_at: float, sent_at: float) -> None:
        attempt, parent, now = exchange.attempt, set_span_in_context(request), time.time()
        who, model = attempt.request.identity, _of_model(attempt.target)
        ids = {_SNAPSHOT: attempt.id, "ctxmode.policy": attempt.route.policy, "gen_ai.conversation.id": who.session}
        request.set_attributes(_known(ids | {"ctxmode.tenant": who.tenant}))
        self._add("plan", parent, SpanKind.INTERNAL, (planned_at, sent_at), ids | _of_plan(attempt))

        # A client that stops a reply has not met a fault.
        failure = "" if exchange.outcome in ("ok", "cancelled") else exchange.outcome
        if failure and exchange.streaming:
            _mark_failed(request, failure)
        attributes = ids | model | _of_reply(exchange.reader) | _of_usage(exchange.first_reader.usage)
        attributes |= {
            "gen_ai.request.max_tokens": attempt.options.output_limit or None,
            "gen_ai.request.stream": attempt.options.stream,
            "http.response.status_code": exchange.status or None,
            "ctxmode.outcome": exchange.outcome,
            "ctxmode.retry": attempt.retries[-1] if attempt.retries else None,
        }
        if exchange.streaming and exchange.first_token_at:
            attributes["gen_ai.response.time_to_first_chunk"] = exchange.first_token_at - exchange.sent_at
        name = f"chat {attempt.target.model[:_LONGEST]}".strip()
        within = set_span_in_context(self._add(name, parent, SpanKind.CLIENT, (sent_at, now), attributes, failure))

        ends = [*(done.at for done in exchange.rounds[1:]), now]
        for done, end in zip(exchange.rounds, ends, strict=False):
            attributes = ids | model | _of_reply(done.reader) | _of_usage(done.reader.usage)
            self._add("recall", within, SpanKind.CLIENT, (done.at, end), attributes, failure if end == now else "")

    def _add(
        self,
        name: str,
        parent: Context,
        kind: SpanKind,
        times: tuple[float, float],
        attributes: Attributes,
        failure: str = "",
    ) -> Span:
        start, end = (int(1e9 * seconds) for seconds in times)
        span = self._tracer.start_span(name, parent, kind, _known(attributes), start_time=start)
        if failure:
            _mark_failed(span, failure)
        span.end(end)
        return span


def _mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _known(attributes: Mapping[str, Any]) -> Attributes:
    known = {name: value for name, value in attributes.items() if value not in (None, "", [])}
    return {name: value[:_LONGEST] if isinstance(value, str) else value for name, value in known.items()}


def _of_plan(attempt: Attempt) -> Attributes:
    return {
        "ctxmode.budget": attempt.budget.tokens,
        "ctxmode.tokens.history": attempt.tokens_history,
        "ctxmode.tokens.sent": attempt.plan.total,
        "ctxmode.cut": attempt.plan.made_cut,
    }


def _of_model(target: Target) -> Attributes:
    provider = target.name.partition("/")[0] if target.settings.litellm else provider_of(target) or target.host
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": target.model,
        "server.address": target.host,
    }


def _of_reply(reader: ReplyReader) -> Attributes:
    reasons = [str(reason)[:_LONGEST] for reason in reader.finish_reasons.values()]
    return {"gen_ai.response.id": reader.id, "gen_ai.response.finish_reasons": reasons}


def _of_usage(usage: Usage) -> Attributes:
    """Each call's tokens are on one span only, so that a sum over a trace is right."""
    return {
        "gen_ai.usage.input_tokens": usage.prompt,
        "gen_ai.usage.output_tokens": usage.completion,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
    }
