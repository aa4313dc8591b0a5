"""Spans, as an OTLP receiver on loopback gets them from the official SDK."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import add_TraceServiceServicer_to_server

from tests.providers import Call
from tests.rig import (
    ROOT,
    SUMMARISER,
    Upstream,
    completion,
    error,
    event,
    eventually,
    free_port,
    stop,
    stopping,
    stream,
)
from tests.talk import chatter, turn, user

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
REQUEST = "POST /v1/chat/completions"


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    failed: bool
    attributes: dict


def values(attributes):
    def plain(value):
        held = getattr(value, value.WhichOneof("value"))
        return [plain(item) for item in held.values] if value.HasField("array_value") else held

    return {pair.key: plain(pair.value) for pair in attributes}


class Receiver:
    def __init__(self):
        self.spans, self.services, self.raw = [], set(), b""

    def Export(self, request, context=None):
        self.raw += request.SerializeToString()
        for resource in request.resource_spans:
            self.services.add(values(resource.resource.attributes)["service.name"])
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                times = span.start_time_unix_nano, span.end_time_unix_nano
                self.spans.append(Span(span.name, *ids, *times, span.status.code == 2, values(span.attributes)))
        return otlp.ExportTraceServiceResponse()

    async def over_http(self, request):
        answer = self.Export(otlp.ExportTraceServiceRequest.FromString(await request.read()))
        return web.Response(body=answer.SerializeToString(), content_type="application/x-protobuf")

    async def named(self, name):
        return await eventually(lambda: [span for span in self.spans if span.name == name])


@pytest.fixture
async def receiver(monkeypatch):
    async with Upstream().running() as server:
        server.paths["/v1/traces"] = (receiving := Receiver()).over_http
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url.removesuffix("/v1"))
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        yield receiving


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_request_its_plan_and_its_attempt_are_under_the_callers_span(receiver, serve, streamed):
    gateway, usage = await serve(), {"prompt_tokens": 12, "completion_tokens": 3}
    chunks = event({"content": "A walnut."}), event(finish="stop"), event(usage=usage)
    gateway.upstream.script = [(lambda r: stream(r, *chunks)) if streamed else completion("A walnut.", usage=usage)]
    # The usual key will not do: a span names the tenant, whose id is "key-" and random hex digits.
    answer = await gateway.send([user("My secret order.")], key="sk-private", headers=TRACED, stream=streamed)

    (request,), (plan,), (call,) = [await receiver.named(name) for name in (REQUEST, "plan", "chat gpt-4o")]
    assert (request.parent, plan.parent, call.parent) == (CALLER, request.id, request.id)
    assert request.start <= plan.start <= plan.end <= call.start <= call.end <= request.end
    described = {(span.trace, span.attributes["ctxmode.snapshot.id"], span.failed) for span in receiver.spans}
    assert described == {(TRACE, answer.headers["x-context-snapshot"], False)}
    assert plan.attributes["ctxmode.tokens.sent"] == int(answer.headers["x-context-tokens-sent"])
    expected = {"operation.name": "chat", "request.model": "gpt-4o", "conversation.id": "s"}
    expected |= {"usage.input_tokens": 12, "usage.output_tokens": 3, "response.finish_reasons": ["stop"]}
    assert {name: call.attributes[f"gen_ai.{name}"] for name in expected} == expected
    assert (request.attributes["http.response.status_code"], receiver.services) == (200, {"context-mode-gateway"})
    assert [text for text in (b"secret", b"walnut", b"private") if text in receiver.raw] == []


async def test_each_attempt_has_a_span_and_a_failure_is_given_without_its_words(receiver, serve):
    gateway = await serve(fallback={"policy": "full"})
    gateway.upstream.script = [error(500, "I choked on the walnut")]
    await gateway.chat([user("Hello.")])
    (request,), (first, second) = await receiver.named(REQUEST), await receiver.named("chat gpt-4o")
    assert (first.failed, second.failed, request.failed, request.parent) == (True, False, False, "")
    assert (second.attributes["ctxmode.retry"], second.attributes["ctxmode.policy"]) == ("fallback", "full")
    assert first.end <= (await receiver.named("plan"))[1].start and b"walnut" not in receiver.raw


async def test_a_recall_round_is_within_its_attempt(receiver, serve, api):
    gateway = await serve(budget=3000, recall_tool={}, retrieval=False)
    api.script = [[Call("context_recall", {"query": "innkeeper"})], ["Under the barrel."]]
    await api.chat(gateway, [*turn("The innkeeper hid it."), *chatter(60), user("Where?")])
    (recall,) = await receiver.named("recall")
    (call,) = [span for span in receiver.spans if span.id == recall.parent]
    assert call.name.startswith("chat ") and call.start < recall.start < recall.end <= call.end
    assert [span.attributes["gen_ai.usage.output_tokens"] for span in (call, recall)] == [5, 5]
    assert b"innkeeper" not in receiver.raw


async def test_each_summary_is_under_the_request_that_started_it(receiver, serve):
    gateway = await serve(budget=1500, summary={"method": "model", "model": SUMMARISER})
    await asyncio.gather(*(gateway.send([*chatter(40), user("And?")], session=name) for name in "abc"))
    await eventually(lambda: sum(span.name in ("summary", REQUEST) for span in receiver.spans) >= 6)
    requests = {span.id: span.attributes for span in await receiver.named(REQUEST)}
    for span in await receiver.named("summary"):
        assert (span.attributes["gen_ai.request.model"], span.failed) == (SUMMARISER, True)
        for name in ("ctxmode.snapshot.id", "gen_ai.conversation.id"):
            assert span.attributes[name] == requests[span.parent][name]


async def test_a_refusal_and_a_stopped_reply_are_no_faults_but_a_broken_stream_is(receiver, serve):
    gateway = await serve()
    gateway.upstream.script = [lambda request: stream(request, event({"content": "Once"})), stopping("Once")]
    refused = await gateway.send("no list")
    await gateway.send([user("a")], stream=True)
    await stop(gateway, {"model": "gpt-4o", "messages": [user("b")]})
    await eventually(lambda: sum(span.name == REQUEST for span in receiver.spans) == 3)
    spans = await receiver.named(REQUEST)
    assert [span.attributes.get("error.type") for span in spans] == [None, "incomplete", None]
    assert spans[0].attributes["ctxmode.snapshot.id"] == refused.headers["x-context-snapshot"]


async def test_the_callers_sampling_is_kept_and_the_last_spans_are_sent_at_shutdown(receiver, unstarted, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    async with unstarted().in_process() as gateway:
        await gateway.chat([user("a")], headers={"traceparent": f"00-{TRACE}-{CALLER}-00"})
        await gateway.chat([user("b")], headers={"traceparent": "not one"})
    assert len(receiver.spans) == 3 and TRACE not in {span.trace for span in receiver.spans}


async def test_the_variables_choose_grpc_and_the_services_name(unstarted, monkeypatch):
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(1))
    add_TraceServiceServicer_to_server(receiver, server)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "front")
    server.start()
    async with unstarted().in_process() as gateway:
        await gateway.chat([user("a")])
    server.stop(None).wait()
    assert (len(receiver.spans), receiver.services) == (3, {"front"})


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "True", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_EXPORTER", "pigeon", "No exporter named 'pigeon'"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "cannot use"),
    ],
)
async def test_it_serves_without_spans_when_told_to_or_wrongly_set(
    receiver, unstarted, monkeypatch, caplog, name, value, warning
):
    monkeypatch.setenv(name, value)
    async with unstarted().in_process() as gateway:
        await gateway.chat([user("a")])
    problems = [record.problem for record in caplog.records if record.msg == "tracing is off"]
    assert receiver.spans == [] and [warning in problem for problem in problems] == [True] * bool(warning)


async def test_a_receiver_that_is_down_fails_no_request(unstarted, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    async with unstarted().in_process() as gateway:
        assert (await gateway.send([user("a")])).status == 200


async def test_nothing_of_opentelemetry_is_imported_while_it_is_off():
    program = "import sys, gateway.server.app, gateway.pipeline.tracing as t; t.tracing_from_environment()"
    command = sys.executable, "-c", f"{program}; sys.exit('opentelemetry' in sys.modules)"
    assert await (await asyncio.create_subprocess_exec(*command, cwd=ROOT)).wait() == 0
