import json
import os

import numpy as np
import onnx
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from gateway.search_models.onnx import LocalModel
from tests.documents import TONER, upload
from tests.rig import eventually
from tests.talk import user

WORDS = {"?": [0, 0, 0.01], "toner": [1, 0, 0], "ink": [1, 0, 0], "door": [0, 1, 0]}


def write_model(folder, *, scorer=False):
    """Each word has a fixed vector. As a scorer, it counts the word "door"."""
    folder.mkdir()
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="?"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.array(list(WORDS.values()), np.float32)[:, 1:2] if scorer else np.array(list(WORDS.values()), np.float32)
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["each"])]
    nodes += [helper.make_node("ReduceSum", ["each"], ["score"], axes=[1], keepdims=0)] * scorer
    given = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])
    made = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "words", [given], [made], [numpy_helper.from_array(table, "table")])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8), folder / "model.onnx"
    )


def test_padding_and_order_change_no_vector(tmp_path):
    write_model(tmp_path / "m")
    model, texts = LocalModel("m", tmp_path), ["door " * n + "toner \ud83d" for n in range(12, 0, -1)]
    assert np.allclose(model.embed(texts, None), [model.embed([text], None)[0] for text in texts])


def test_a_model_that_pools_by_its_first_token_is_read_so(tmp_path):
    write_model(tmp_path / "m")
    (tmp_path / "m/1_Pooling").mkdir()
    (tmp_path / "m/1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert (LocalModel("m", tmp_path).embed(["door toner"], None) > 0).tolist() == [[False, True, False]]


async def test_models_in_folders_beside_the_config_embed_and_rerank(serve, tmp_path):
    write_model(tmp_path / "embedder")
    write_model(tmp_path / "scorer", scorer=True)
    options = {"embeddings": {"local": "embedder"}, "rerank": {"local": "./scorer", "keep": 1}}
    await upload(gateway := await serve(knowledge={"collections": "manual", "whole": False, **options}))

    async def sends(question, text):
        return text in (await gateway.chat([user(question)], session=None)).text

    await eventually(lambda: sends("Which ink?", "TN-2420"))
    await eventually(lambda: sends("Which toner does the printer take?", "rear door"))


async def test_a_model_that_cannot_be_loaded_fails_no_request(serve):
    await upload(
        gateway := await serve(
            knowledge={"collections": "manual", "whole": False, "rerank": {"local": "./nowhere", "timeout": 30}}
        )
    )
    assert "TN-2420" in (await gateway.chat([user(TONER)])).text
    assert "must hold tokenizer.json" in (await gateway.snapshot())["notes"][0]


@pytest.mark.skipif(not os.environ.get("CI"), reason="downloads 90 MB, so only CI runs it")
def test_a_model_from_the_hub_puts_like_with_like(tmp_path):
    try:
        model = LocalModel("Xenova/all-MiniLM-L6-v2", tmp_path)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    asked, *others = model.embed(
        ["What is my dog's name?", "Our puppy is called Biscuit.", "The invoice is due."], None
    )
    near, far = (asked @ other / np.linalg.norm(asked) / np.linalg.norm(other) for other in others)
    assert near > 0.3 > far


def test_a_text_longer_than_the_model_reads_is_embedded_in_pieces(tmp_path):
    write_model(tmp_path / "m")
    (tmp_path / "m/sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 2}))
    assert LocalModel("m", tmp_path).embed(["door door toner toner"], None).tolist() == [[2, 2, 0]]
