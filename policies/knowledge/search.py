"""Ranks the passages of several collections as one, and judges whether any is about the question at all."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, islice, pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from policies.knowledge.document import Document
from policies.knowledge.index import CollectionIndex
from policies.knowledge.scripts import script_of, scripts_in
from policies.retrieval.query import Query
from policies.text.bm25 import Floats, Singles, best, rarest, rarity_of
from policies.text.fusion import fused
from policies.text.reasons import Explanation, Reason, because
from policies.text.terms import terms

CANDIDATES = 50
_RELEVANT = 0.35
"""The share of the best passage's score that another needs."""
_LEAST_COVERED, _LEAST_COVERED_BY_SIGNS = 0.15, 0.35
"""The share of the question, by the rarity of its words, that the best passage must hold."""
_ENOUGH = 1.2
"""Or its score, where a long message holds much else."""
_LEAST_RARITY = 0.3
"""What every passage names, such as the product, ranks none of them, but is no stranger to the documents."""
_NEIGHBOUR = 0.15
_RESPELT, _IN_A_COMPOUND = 0.7, 0.5
"""The weights of a term that the user may have meant, and of a compound that ends in one of theirs."""
_MOST_RESPELT, _READ_FOR_PAIRS = 40, 300


class DocumentHit(NamedTuple):
    collection: str
    document: Document
    passage: int
    score: float
    """About 1 for each term of the query that is found here and nowhere else."""


class DocumentSearch(Struct, frozen=True):
    hits: Sequence[DocumentHit] = ()
    """The candidates, best first."""
    relevant: int = 0
    """How many of the first are worth sending."""
    unanswered: bool = False
    """The turn asks something, and a search that worked has found nothing for it."""
    note: Explanation = Reason("documents_not_searched")
    weights: Mapping[str, float] = {}
    """The query's terms."""
    reranked: bool = False
    by_meaning: bool = False
    """A model took part, so finding nothing says more than that the words differ."""


def find(
    indexes: Mapping[str, CollectionIndex],
    query: Query,
    similarities: Singles | None = None,
    least: float = 0,
    limit: int = CANDIDATES,
) -> DocumentSearch:
    """`similarities` has the query's to each passage, index after index, and `least` is the lowest that is a match."""
    if not query.weights:
        return DocumentSearch(note=because("no_subject"))
    if not any(map(len, indexes.values())):
        return DocumentSearch(unanswered=query.asks, note=because("no_documents"))
    query = replace(query, weights=_with_spellings(list(indexes.values()), query))
    scripts = sum((index.scripts for index in indexes.values()), Counter[str]())
    foreign = [script for script in scripts_in(query.text) if script not in scripts]
    scores, matched = _by_words(list(indexes.values()), query, foreign)
    if similarities is not None and (similarities >= least).any():
        scores, matched = fused(scores * matched, similarities, least), True
        if not scores.any():
            scores = np.nan_to_num(similarities).astype(np.float64)

    hits = _hits(indexes, scores, limit)
    relevant = sum(hit.score >= _RELEVANT * hits[0].score for hit in hits) if matched else 0
    note = because("relevant_passages", relevant, len(hits)) if relevant else because("no_passage")
    if similarities is None and not (matched and query.rewritten):
        note = _on_language(note, query, scripts, foreign, matched=matched)
    elif similarities is not None and not matched:
        note = because("both", note, because("not_similar", float(np.nan_to_num(similarities).max()), least))
    return DocumentSearch(
        hits, relevant, not relevant and query.asks, note, query.weights, by_meaning=similarities is not None
    )


def languages_of(indexes: Mapping[str, CollectionIndex]) -> list[str]:
    return sorted({language for index in indexes.values() for language in index.lexicon.languages}) or ["english"]


def _with_spellings(indexes: list[CollectionIndex], query: Query) -> dict[str, float]:
    """The query's terms, and the documents' own ways of writing them."""
    weights, lexicons = dict(query.weights), [index.lexicon for index in indexes]
    text = query.text[:_READ_FOR_PAIRS].casefold()
    typed = re.findall(r"[^\W\d_]+", text)
    # "log in", "e-mail" and "E-23" may each be one word in the documents.
    joined = terms(" ".join(map("".join, pairwise(typed))))
    found = [(term, _RESPELT) for term in joined if len(term) > 4 and any(term in lexicon for lexicon in lexicons)]
    codes = map("".join, re.findall(r"\b([a-z]{1,4})[- ](\d+)\b", text))
    found += ((code, 1) for code in codes if any(index.bm25.match({code: 1}).passages.size for index in indexes))
    stems = {term: weight for term, weight in islice(query.weights.items(), _MOST_RESPELT) if weight >= 1}
    for term in stems:
        if not any(term in lexicon for lexicon in lexicons):
            found += ((meant, _RESPELT) for lexicon in lexicons for meant in lexicon.meant_by(term))
        found += ((compound, _IN_A_COMPOUND) for lexicon in lexicons for compound in lexicon.compounds_of(term))
    return weights | {term: max(weight, weights.get(term, 0)) for term, weight in found}


def _by_words(indexes: list[CollectionIndex], query: Query, foreign: list[str]) -> tuple[Floats, bool]:
    """Each passage's score, and whether the best is a match. Rarity is over all the indexes."""
    matches = [index.bm25.match(query.weights) for index in indexes]
    size = sum(match.size for match in matches)
    rarity = rarity_of(np.sum([match.frequency for match in matches], axis=0), size) / rarest(size)
    # A word that is nowhere is no rarer than one that is in a single passage, however few passages there are.
    wanted = rarity.clip(_LEAST_RARITY, 1) * list(query.weights.values())
    wanted *= [not (foreign and term[0].isalpha() and script_of(term[0]) in foreign) for term in query.weights]
    every, top, held = [], 0.0, np.zeros(len(wanted), np.bool_)
    for index, match in zip(indexes, matches, strict=True):
        own = np.bincount(match.passages, match.parts * (rarity / match.rarity).take(match.terms), match.size)
        every.append(scores := _with_neighbours(own.astype(np.float64, copy=False), index))
        if match.size and scores[passage := scores.argmax()] > top:
            top, held = scores[passage], np.isin(np.arange(len(wanted)), match.terms[match.passages == passage])
    # What was borrowed or rewritten may be beside the point, and must not outweigh a match of the user's own words.
    # Nor must those outweigh a rewrite, which may have translated them.
    parts = [wanted * [term in some for term in query.weights] for some in (query.own, query.rewritten) if some]
    covered = max(float(part[held].sum() / (part.sum() or 1)) for part in (wanted, *parts))
    return np.concatenate(every), _is_match(list(compress(query.weights, held)), covered, top)


def _is_match(held: list[str], covered: float, score: float) -> bool:
    """It errs towards yes: a weak passage costs tokens, but a wrong "no" costs the answer."""
    # Any two Chinese texts have characters in common.
    if all(len(term) == 1 for term in held):
        return covered >= _LEAST_COVERED_BY_SIGNS
    names_a_code = any(not term.isalpha() and not term.isdigit() and term.isascii() for term in held)
    return names_a_code or covered >= _LEAST_COVERED or score >= _ENOUGH


def _with_neighbours(own: Floats, index: CollectionIndex) -> Floats:
    """A passage that matches gains from the better of the two beside it, which may name what it calls "it"."""
    if not len(own):
        return own
    before, after = np.roll(own, 1), np.roll(own, -1)
    before[index.starts[:-1]], after[index.starts[1:] - 1] = 0, 0
    scores: Floats = own + _NEIGHBOUR * np.maximum(before, after) * (own > 0)
    return scores


def _hits(indexes: Mapping[str, CollectionIndex], scores: Floats, limit: int) -> list[DocumentHit]:
    hits, start = [], 0
    for name, index in indexes.items():
        own, start = scores[start : start + len(index)], start + len(index)
        hits += [DocumentHit(name, *index.place(n), round(float(own[n]), 6)) for n in best(own, limit).tolist()]
    # Replicas have loaded the documents in different orders, so that must not settle a tie.
    return sorted(hits, key=lambda hit: (-hit.score, hit.collection, hit.document.name, hit.passage))[:limit]


def _on_language(note: Reason, query: Query, scripts: Counter[str], foreign: list[str], *, matched: bool) -> Reason:
    written, theirs = scripts_in(query.text)[:1], [script for script, _ in scripts.most_common(1)]
    if written and theirs and (written[0] in foreign or (not matched and written != theirs)):
        return because("both", note, because("other_script", written[0], theirs[0]))
    return note if matched else because("both", note, because("other_language"))
