"""What is believed of an embeddings or rerank endpoint's reply."""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from gateway.search_models.local import Unavailable
from policies.text.bm25 import Singles


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding]


class _Verdict(Struct):
    index: int
    relevance_score: float


class _Verdicts(Struct):
    results: list[_Verdict] = []
    data: list[_Verdict] = []
    """Voyage's name for them."""


def vectors_in(reply: Any, count: int) -> Singles:
    try:
        data = sorted(msgspec.convert(reply, _Embeddings).data, key=lambda one: one.index)
    except msgspec.ValidationError:
        data = []
    if len(data) != count or len({len(one.embedding) for one in data}) != 1:
        raise Unavailable("the reply does not hold one vector for each text")
    return normalised(np.array([one.embedding for one in data]))


def verdicts_in(reply: Any, count: int) -> list[float]:
    """A passage that the reply leaves out comes last."""
    try:
        read = msgspec.convert(reply, _Verdicts)
    except msgspec.ValidationError:
        read = _Verdicts()
    scores = {verdict.index: verdict.relevance_score for verdict in read.results or read.data}
    if not scores or not scores.keys() <= set(range(count)) or not np.isfinite(list(scores.values())).all():
        raise Unavailable("the reply is not a ranking of the passages")
    return [scores.get(n, -np.inf) for n in range(count)]


def normalised(vectors: Any) -> Singles:
    """Of length 1, and rounded as the store rounds them, so that a restart changes no score."""
    with np.errstate(all="ignore"):
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    if not unit.size or not np.isfinite(unit).all():
        raise Unavailable("the model gave a vector that is empty or not finite")
    return unpacked(packed(unit), len(unit))


def packed(vectors: Singles) -> bytes:
    return vectors.astype("<f2").tobytes()


def unpacked(data: bytes, rows: int) -> Singles:
    return np.frombuffer(data, "<f2").astype(np.float32).reshape(rows, -1)
