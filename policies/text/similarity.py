"""Whether two texts are versions of one, by measures that work in any language."""

import re
from difflib import SequenceMatcher
from itertools import compress, count
from operator import ne

from policies.text.terms import language_of, terms

_CLOSE = 0.8
_COMPARED = 400
_SHARED_OPENING, _SHARED_TERMS = 80, 0.7
_PROMPT_COMPARED = 4000


def is_close_edit(old: str, new: str) -> bool:
    """Most of the characters are the same, and in the same order."""
    if old == new:
        return True
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(before), len(after)) > _COMPARED:
        # Between two edits that are far apart, whole lines are the same.
        same = sum(map(len, set(before.splitlines(keepends=True)) & set(after.splitlines(keepends=True))))
    else:
        blocks = SequenceMatcher(None, before[:_COMPARED], after[:_COMPARED], autojunk=False).get_matching_blocks()
        same = sum(block.size for block in blocks if block.size > 2)
    return 2 * (start + end + same) >= _CLOSE * (len(old) + len(new))


def is_same_prompt(old: str, new: str) -> bool:
    """Whether two system prompts differ only as a clock, a field or added context makes them."""
    if not old.strip():
        return not new.strip()
    if old[:_SHARED_OPENING] == new[:_SHARED_OPENING] or old.strip() in new or new.strip() in old:
        return True
    old, new = without_figures(old), without_figures(new)
    language = language_of(old) or "english"
    ours, theirs = set(terms(old, language)), set(terms(new, language))
    shared = len(ours & theirs)
    return old == new or (shared > 0 and shared >= _SHARED_TERMS * min(len(ours), len(theirs)))


def without_figures(prompt: str) -> str:
    """The start of a prompt, as it stays while its clock runs."""
    return re.sub(r"\d+", "", prompt[: 2 * _PROMPT_COMPARED])[:_PROMPT_COMPARED]


def _shared_start(old: str, new: str) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))
