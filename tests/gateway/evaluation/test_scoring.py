import json

import pytest

from gateway.cli.trials import caller_of, trial_config
from gateway.core.errors import OperatorError
from gateway.evaluation.answers import is_right
from gateway.evaluation.chats import chat_of
from gateway.evaluation.evidence import Prompt
from gateway.evaluation.recall import Evaluation
from gateway.evaluation.sandbox import open_bench
from policies.dialects.known import CHAT
from tests.rig import completion, error, run_cli
from tests.talk import chatter, turn, user

MESSAGES = [*turn("The heron nests by the old mill."), *chatter(20), *turn("The key is under the mat.")]
QUESTIONS = [
    {"question": "Where does the heron nest?", "evidence": ["by the old mill"], "answer": "mill"},
    {"question": "Where is the key?", "evidence": "under the mat", "answer": ["doormat", "mat"]},
    {"question": "Where are the heron and the key?", "evidence": ["old mill", "the mat"]},
]


async def evaluated(gateway, *policies, questions=QUESTIONS, play=False, asks=False, **bench):
    config = trial_config(gateway.config, None, "1000")
    async with open_bench(config, **{"real_store": False, **bench}) as opened:
        evaluation = Evaluation(opened, policies, play=play, asks=asks)
        chat = chat_of({"messages": MESSAGES, "questions": questions}, "file", 1)
        await evaluation.score(chat, caller_of(config, None, None, "gpt-4o", "key-a"))
        return evaluation.report()


@pytest.mark.parametrize("play", [False, True])
async def test_recall_is_given_apart_for_one_piece_of_evidence_and_for_several(unstarted, upstream, play):
    window, hybrid = (await evaluated(unstarted(), "window", "hybrid", play=play))["results"]
    assert (window["recall"], window["complete"]) == (50, 33.3)
    assert (window["single"], window["multiple"]) == ({"questions": 2, "recall": 50}, {"questions": 1, "recall": 50})
    assert [score.missing for score in window["misses"]] == [("by the old mill",), ("old mill",)]
    assert hybrid["recall"] == 100
    assert (upstream.chats, upstream.summaries, upstream.others) == ([], [], [])


async def test_evidence_that_was_never_said_is_pointed_out(unstarted):
    report = await evaluated(unstarted(), "full", questions=[{"question": "Where?", "evidence": "the old mil."}])
    assert '"the old mil."' in report["notes"][0]


async def test_when_asked_to_it_sends_the_plan_to_the_model_and_checks_the_answers(unstarted, upstream):
    upstream.script += [completion("I do not know."), completion("Under the **mat**.")]
    (result,) = (await evaluated(unstarted(), "window", asks=True))["results"]
    assert (result["asked"], result["right"], result["misses"][0].reply) == (2, 50, "I do not know.")
    assert "old mill" not in upstream.chats[0].text
    assert upstream.last.headers["authorization"] == "Bearer key-a"
    upstream.script.append(error(401))
    with pytest.raises(OperatorError, match="--api-key"):
        await evaluated(unstarted(), "window", asks=True)


@pytest.mark.parametrize(
    ("reply", "answer", "right"),
    [("It is 13,500 yuan.", "13500", True), ("订单是Ａ2001。", "a2001", True), ("I know nothing.", "no", False),
     ("A20015", "A2001", False), ("About 3.5 kg.", "3", False), ("您叫张三", "张三", True)],
)  # fmt: skip
def test_an_answer_counts_as_whole_words_in_any_spelling(reply, answer, right):
    assert is_right(reply, [answer]) is right


def test_evidence_counts_when_each_sentence_is_there_word_for_word():
    prompt = Prompt(map(CHAT.read, [user("It   rained.\nWe had 3. Then 14 left."), user("她来了。我们走吧！")]))
    pieces = {"Then 14 left. It rained.": True, "我们走吧！她来了。": True, "It rained. We ran.": False, "3.14": False}
    assert {piece: prompt.has_evidence(piece) for piece in pieces} == pieces


async def test_the_example_can_be_saved_and_a_threshold_fails_the_job(tmp_path):
    (tmp_path / "story.yaml").write_text((await run_cli("eval", "--example", cwd=tmp_path)).out)
    options = ("--budget", "1200", "--min-recall", "100", "--json")
    passed = await run_cli("eval", "story.yaml", *options, cwd=tmp_path)
    assert (passed.status, json.loads(passed.out)["results"][0]["questions"]) == (0, 6)
    failed = await run_cli("eval", "-p", "window,hybrid", *options, cwd=tmp_path)
    assert (failed.status, failed.err.strip()) == (1, "window: 0.0% recall, under the 100% required.")
    assert "percentage" in (await run_cli("eval", "--min-recall", "0.9", cwd=tmp_path)).err
    assert not (tmp_path / "data").exists()


async def test_documents_are_read_from_the_store(unstarted):
    gateway = unstarted(knowledge={"collections": ["manual"]})
    (gateway.folder / "returns.md").write_text("# Returns\n\nA tent may be returned within 45 days.")
    await gateway.cli("kb", "add", "returns.md", "--collection", "manual")
    questions = [{"question": "When may a tent be returned?", "evidence": "45 days"}]
    report = await evaluated(gateway, "test", "window", questions=questions, real_store=True)
    assert ([result["recall"] for result in report["results"]], report["notes"]) == ([100, 0], [])


async def test_a_remote_embedder_is_used_only_when_asked_for(unstarted, upstream):
    def embed(request):
        texts = upstream.others[-1].body["input"]
        return {
            "data": [
                {"index": n, "embedding": [1, 0] if "heron" in t or "苍鹭" in t else [0, 1]}
                for n, t in enumerate(texts)
            ]
        }

    upstream.paths["/v1/embeddings"] = embed
    gateway = unstarted(transcript=False, retrieval={"embeddings": {"model": "e"}})
    questions = [{"question": "苍鹭在哪里筑巢？", "evidence": "old mill"}]
    without = await evaluated(gateway, "test", questions=questions)
    assert (without["results"][0]["recall"], upstream.others) == (0, [])
    assert "without embeddings" in without["notes"][0]
    assert (await evaluated(gateway, "test", questions=questions, call_models=True))["results"][0]["recall"] == 100


async def test_recall_is_reported_by_kind(unstarted):
    asked = {"question": "Where does the heron nest?"}
    questions = [asked | {"evidence": "old mill", "kind": "places"}, asked | {"evidence": "unsaid", "kind": "other"}]
    (result,) = (await evaluated(unstarted(), "test", questions=questions))["results"]
    assert result["kinds"] == {"other": {"questions": 1, "recall": 0}, "places": {"questions": 1, "recall": 100}}
