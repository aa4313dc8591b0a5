"""Generated chats whose words are spread as a real language's are: a few very common, and a long tail."""

import random
from functools import cache
from itertools import accumulate

from policies.text.jsontext import Json

_COMMON = "the and to of a in that it is for you with on was we have this but they at"
_WORDS = 3000


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    rng = random.Random(0)
    made = ["".join(rng.choice("bdfgklmnprst") + rng.choice("aeiou") for _ in range(2)) for _ in range(_WORDS)]
    words = [*_COMMON.split(), *made]
    return words, list(accumulate(1 / rank for rank in range(1, len(words) + 1)))


def sentences(rng: random.Random, words: int, end: str = ".") -> str:
    vocabulary, weights = _vocabulary()
    chosen = rng.choices(vocabulary, cum_weights=weights, k=words)
    return ". ".join(" ".join(chosen[start : start + 12]) for start in range(0, words, 12)) + end


def history(rng: random.Random, messages: int) -> list[Json]:
    """About 100 tokens a message."""
    return [{"role": ("user", "assistant")[n % 2], "content": sentences(rng, 65)} for n in range(messages)]


def new_turn(rng: random.Random, *, asks: bool = True) -> Json:
    return {"role": "user", "content": sentences(rng, 24, "?" if asks else ".")}
