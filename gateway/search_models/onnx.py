"""ONNX models that run in the gateway's own process. Nothing of them is imported until a policy asks for one."""

import json
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from policies.text.bm25 import Singles

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model_quint8_avx2.onnx", "onnx/model.onnx", "model.onnx")
"""The first that a model has is used. Quantised ones are a quarter of the size, and faster."""
_TOKENIZER = "tokenizer.json"
_SETTINGS = ("1_Pooling/config.json", "sentence_bert_config.json", "tokenizer_config.json")
_MOST_TOKENS = 512
_MOST_PIECES = 4
_AT_ONCE = 8


class LocalModel:
    """Safe in several threads at once."""

    def __init__(self, name: str, beside: Path) -> None:
        """`name` is a folder, absolute or in `beside`, or else a model on Hugging Face, which is downloaded once."""
        import onnxruntime
        from tokenizers import Tokenizer

        folder = beside / Path(name).expanduser()
        if not folder.is_dir() and not name.startswith((".", "/", "~")):
            folder = _downloaded(name)
        weights = next((folder / file for file in _WEIGHTS if (folder / file).is_file()), None)
        if weights is None or not (folder / _TOKENIZER).is_file():
            raise FileNotFoundError(f"{folder} must hold {_TOKENIZER}, and model.onnx or onnx/model.onnx")
        stated = ChainMap(
            *(json.loads((folder / file).read_bytes()) for file in _SETTINGS if (folder / file).is_file())
        )
        self._by_first_token = bool(stated.get("pooling_mode_cls_token"))
        self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        # An embedder was trained on texts of `max_seq_length`, which is often less than its network could take.
        limits = (stated.get(name) or _MOST_TOKENS for name in ("max_seq_length", "model_max_length"))
        self._tokenizer.enable_truncation(int(min(_MOST_TOKENS, *limits)))
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, on the cores that serve requests.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self.run_options = onnxruntime.RunOptions
        """Setting `terminate` on one stops the runs that were given it."""

    def embed(self, texts: Sequence[str], run: Any) -> Singles:
        """A text that is longer than the model reads is embedded in pieces, and gets the mean of those."""
        whole = (self._tokenizer.encode(_valid(text)) for text in texts)
        pieces = [(n, piece) for n, first in enumerate(whole) for piece in [first, *first.overflowing][:_MOST_PIECES]]
        rows: dict[int, Singles] = {}
        for places, output, mask in self._outputs([piece for _, piece in pieces], run):
            if output.ndim == 3:
                output = output[:, 0] if self._by_first_token else (output * mask[:, :, None]).sum(axis=1)
            for (n, piece), row in zip((pieces[place] for place in places), output, strict=True):
                rows[n] = rows.get(n, 0) + row * (len(piece) / (np.linalg.norm(row) or 1))
        return np.array([rows[n] for n in range(len(texts))], np.float32)

    def score(self, query: str, texts: Sequence[str], run: Any) -> list[float]:
        """From 0 to 1, as rerank endpoints give them."""
        scores = np.zeros(len(texts))
        for places, output, _ in self._outputs([self._tokenizer.encode(_valid(query), _valid(t)) for t in texts], run):
            if output.size != len(places):
                raise ValueError("it is not a cross-encoder, which gives one score for each passage")
            scores[places] = output.ravel()
        verdicts: list[float] = np.exp(-np.logaddexp(0, -scores)).tolist()
        return verdicts

    def _outputs(self, encoded: Sequence[Any], run: Any) -> Iterator[tuple[list[int], Any, Any]]:
        """Texts of like length are run together, so that little of the work is padding."""
        order = sorted(range(len(encoded)), key=lambda n: len(encoded[n]))
        for start in range(0, len(order), _AT_ONCE):
            places = order[start : start + _AT_ONCE]
            ids, types, mask = np.zeros((3, len(places), len(encoded[places[-1]])), np.int64)
            for row, encoding in enumerate(encoded[n] for n in places):
                length = len(encoding)
                ids[row, :length], types[row, :length], mask[row, :length] = encoding.ids, encoding.type_ids, 1
            known = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
            feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
            yield places, self._session.run(None, feed, run)[0], mask


def _downloaded(name: str) -> Path:
    """The weights come last, so a cache that has them has the rest, and the network is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for file in _WEIGHTS:
        if isinstance(path := try_to_load_from_cache(name, file), str):
            folder = Path(path).parents[file.count("/")]
            if (folder / _TOKENIZER).is_file() and all(try_to_load_from_cache(name, file) for file in _SETTINGS):
                return folder
    folder = Path(hf_hub_download(name, _TOKENIZER)).parent
    for file in _SETTINGS:
        with suppress(EntryNotFoundError):
            hf_hub_download(name, file)
    for file in _WEIGHTS:
        with suppress(EntryNotFoundError):
            hf_hub_download(name, file)
            return folder
    raise FileNotFoundError("no ONNX weights of it could be downloaded")


def _valid(text: str) -> str:
    """The tokenizer refuses lone surrogates."""
    return text.encode(errors="replace").decode()
