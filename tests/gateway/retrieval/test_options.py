import asyncio
import json

import pytest

from gateway.sessions.request import parse_request
from gateway.store.derived import keep
from gateway.store.tables import message_vectors
from gateway.upstreams.paths import APIPath
from tests.documents import MANUAL, TONER, embedded, embeddings, reranker, upload
from tests.rig import SUMMARISER, completion, error, eventually
from tests.talk import chatter, tool_step, turn, user

EMBED = {"embeddings": {"model": "embedder"}}
PAST = [*turn("My puppy is called Biscuit."), *chatter(30)]


def knowledge(**options):
    return {"collections": ["manual"], "whole": False, **options}


@pytest.fixture(autouse=True)
def _embedder(upstream):
    upstream.paths["/v1/embeddings"] = embeddings


async def holds(gateway, table, rows):
    async def counted():
        return await gateway.sql(f"SELECT count(*) FROM {table}") == [(rows,)]

    await eventually(counted)


async def found_by_meaning(gateway):
    async def found():
        return "TN-2420" in (await gateway.chat([user("墨粉是什么型号？")], session=None)).text

    await eventually(found)


async def notes(gateway):
    return " ".join((await gateway.snapshot())["notes"])


@pytest.mark.both_stores
async def test_documents_are_embedded_once_for_all_replicas_and_never_with_a_callers_key(serve, upstream):
    one, other = await serve(knowledge=knowledge(**EMBED)), await serve(knowledge=knowledge(**EMBED))
    await upload(one)
    await found_by_meaning(one)
    await found_by_meaning(other)
    await upload(one, text=MANUAL.replace("slowly", "gently"))
    await eventually(lambda: "gently" in embedded(upstream)[-1])
    await holds(one, "kb_vectors", 2)
    assert sum("TN-2420" in text for text in embedded(upstream)) == 1
    for request in (call for call in upstream.others if call.method == "POST"):
        assert ("authorization" in request.headers) == ("型号" in request.body["input"][0])
    assert (await one.sql("SELECT sum(prompt_tokens) FROM model_calls WHERE purpose = 'embedding'"))[0][0] >= 3
    assert "No passage" in (await one.chat([user("Who won the football final?")], session=None)).text


async def test_another_model_embeds_again_and_its_vectors_are_kept_apart(serve, upstream):
    async def reversed_for_the_second(request):
        reply, second = await embeddings(request), (await request.json())["model"] == "second"
        return {"data": [one | {"embedding": one["embedding"][:: -1 if second else 1]} for one in reply["data"]]}

    upstream.paths["/v1/embeddings"] = reversed_for_the_second
    gateway = await serve(knowledge=knowledge(**EMBED))
    await upload(gateway)
    await found_by_meaning(gateway)
    gateway.configure(knowledge=knowledge(embeddings={"model": "second"}))
    await holds(gateway, "kb_vectors", 4)
    await found_by_meaning(gateway)


async def test_a_batch_that_the_endpoint_finds_too_large_is_halved(serve, upstream):
    async def one_at_a_time(request):
        return error(400) if len((await request.json())["input"]) > 1 else await embeddings(request)

    upstream.paths["/v1/embeddings"] = one_at_a_time
    await upload(gateway := await serve(knowledge=knowledge(**EMBED)))
    await found_by_meaning(gateway)


async def test_an_endpoint_that_wants_a_key_for_documents_is_explained(serve, upstream):
    upstream.paths["/v1/embeddings"] = lambda request: error(401)
    await upload(gateway := await serve(knowledge=knowledge(**EMBED)))

    async def explained():
        assert "TN-2420" in (await gateway.chat([user(TONER)], session=None)).text
        return "needs an `api_key`" in await notes(gateway)

    await eventually(explained)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda _: asyncio.sleep(60), "no reply within"),
        (lambda _: error(500), "500"),
        (lambda _: {"data": [1]}, "reply"),
    ],
)
async def test_each_option_falls_back_to_bm25_and_says_so(serve, upstream, fault, cause):
    timeout = 0.3 if cause == "no reply within" else 30
    options = {name: {"model": SUMMARISER, "timeout": timeout} for name in ("embeddings", "rerank", "rewrite")}
    await upload(gateway := await serve(knowledge=knowledge(**options)))
    await holds(gateway, "kb_vectors", 2)
    upstream.paths["/v1/embeddings"] = upstream.paths["/v1/rerank"] = upstream.summarise = fault
    assert "TN-2420" in (await gateway.chat([*turn("Hello"), user(TONER)])).text
    said = (await gateway.snapshot())["notes"]
    assert len(said) == 3 and all("fell back to BM25" in note and cause in note for note in said)


async def test_a_model_that_keeps_timing_out_is_left_alone(serve, upstream):
    upstream.paths["/v1/rerank"] = lambda _: asyncio.sleep(60)
    await upload(gateway := await serve(knowledge=knowledge(rerank={"model": "r", "timeout": 0.05})))
    for _ in range(4):
        await gateway.chat([user(TONER)], session=None)
    assert "left alone" in await notes(gateway)


async def test_the_reranker_decides_which_few_are_sent_in_both_layers(serve, upstream):
    upstream.paths["/v1/rerank"] = reranker("valve 7")
    rerank = {"rerank": {"model": "r", "keep": 1}}
    gateway = await serve(knowledge=knowledge(**rerank), retrieval=rerank, transcript=False, summary=False, budget=1000)
    await upload(gateway, text="".join(f"# Part\n\nRead of valve {n}.\n\n" for n in range(9)))
    past = [message for n in range(9) for message in turn(f"I saw valve {n}.")]
    sent = (await gateway.chat([*past, *chatter(30), user("Which valve was it?")])).text
    assert sent.count("Read of valve") == sent.count("I saw valve") == 1 and sent.count("valve 7") == 2


@pytest.mark.both_stores
async def test_one_rewrite_serves_both_layers_and_the_whole_tool_loop_on_any_replica(serve, upstream):
    queries, rewrite = iter(["What toner, and which puppy?", "paper jams"]), {"rewrite": {"model": SUMMARISER}}
    upstream.summarise = lambda received: completion(next(queries))
    policy = {
        "knowledge": knowledge(**rewrite),
        "retrieval": rewrite | {"passages": 2},
        "budget": 1500,
        "summary": False,
    }
    one, other, step = await serve(**policy), await serve(**policy), tool_step("Done.")
    await upload(one)
    upstream.script.append(completion(None, "tool_calls", tool_calls=step[0]["tool_calls"]))
    first = await one.chat(messages := [*PAST, user("What about those two?")])
    assert "TN-2420" in first.text and "Biscuit" in first.text
    assert "What toner" in (await one.snapshot())["layers"]["retrieval"]["note"]
    await holds(one, "searches", 2)
    for gateway in (one, other):
        asked = (await gateway.chat([*messages, *step])).messages[-3]["content"]
        assert "TN-2420" in asked and asked.endswith(first.messages[-1]["content"].partition("<documents>")[2])
        assert "What toner" in (await gateway.snapshot())["layers"]["retrieval"]["note"]
    assert len(upstream.summaries) == 1


@pytest.mark.both_stores
async def test_a_history_is_embedded_once_after_its_turn_and_found_by_meaning(serve, upstream):
    policy = {"retrieval": EMBED, "transcript": False, "summary": False, "budget": 1000}
    one, other, question = await serve(**policy), await serve(**policy), user("小狗叫什么名字？")
    assert "Biscuit" not in (await one.chat([*PAST, question])).text
    assert "0 of 62 messages have vectors" in await notes(one)
    await holds(one, "message_vectors", 64)
    assert "Biscuit" in (await other.chat([*PAST, question])).text
    assert sum("Biscuit" in text for text in embedded(upstream)) == 1
    assert {call.headers["authorization"] for call in upstream.others if call.method == "POST"} == {"Bearer key-a"}


async def test_a_short_chat_and_a_turn_without_words_call_no_model(serve, upstream):
    options = EMBED | {"rewrite": {"model": SUMMARISER, "when": "always"}, "rerank": {"model": "r"}}
    gateway = await serve(retrieval=options, knowledge=knowledge(rewrite=options["rewrite"]))
    await upload(gateway)
    await gateway.chat([*turn(TONER), user("👍")])
    assert not upstream.summaries and not [call for call in upstream.others if call.method == "POST"]


@pytest.mark.both_stores
async def test_nothing_is_written_for_a_session_that_is_gone_or_was_begun_again(serve):
    gateway = await serve()
    await gateway.chat([user("Hello")])
    [(key,)], row = (
        await gateway.sql("SELECT key FROM sessions"),
        {"space": "s", "message": "m", "passages": 1, "vectors": b"12"},
    )
    for session in (key, "deleted"):
        assert not await keep(gateway.runtime.store.database, session, "an earlier epoch", message_vectors, [row])
    await holds(gateway, "message_vectors", 0)


async def test_a_preview_calls_no_remote_model_and_remembers_nothing(serve, upstream):
    gateway = await serve(knowledge=knowledge(rerank={"model": "r"}, rewrite={"model": SUMMARISER, "when": "always"}))
    await upload(gateway)
    body = json.dumps({"model": "gpt-4o", "messages": [user(TONER)]}).encode()
    request = parse_request(body, {}, "tenant", gateway.runtime.config.current, APIPath())
    attempt = await gateway.runtime.planner.first_attempt(request, preview=True)
    assert b"TN-2420" in attempt.sent.data and ["a preview" in str(note) for note in attempt.notes] == [True, True]
    assert not upstream.summaries and not [call for call in upstream.others if call.method == "POST"]
    assert not attempt.conversation.session.cached.search.turns
