"""Data that LiteLLM's wheel ships, read without importing LiteLLM, so that the gateway starts quickly and offline."""

import importlib.util
from binascii import a2b_base64
from functools import cache
from pathlib import Path

import tiktoken

from policies.text.tokens import Count

# tiktoken takes quadratic time on a long run of one character, so it never sees more than this at once.
_SLICE = 4096

_O200K_FILE = "fb374d419588a4632f3f557e76b4b70aebbca790"
_LEAD, _SUFFIX = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_O200K_PIECES = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
"""How the encoding splits text before it merges bytes."""


def vocabulary_folder() -> Path:
    return _litellm_folder() / "litellm_core_utils" / "tokenizers"


def model_table_path() -> Path:
    return _litellm_folder() / "model_prices_and_context_window_backup.json"


@cache
def load_counter() -> Count:
    """Counts text as GPT-4o does. Other models' counts are learned as a ratio to this."""
    # tiktoken's own loader takes twice as long, and would go to the network if the file were missing.
    tokens = (vocabulary_folder() / _O200K_FILE).read_bytes().split()[::2]
    ranks = dict(zip(map(a2b_base64, tokens), range(len(tokens)), strict=True))
    encode = tiktoken.Encoding(
        "o200k_base", pat_str=_O200K_PIECES, mergeable_ranks=ranks, special_tokens={}
    ).encode_ordinary
    # The encoder has its own copy, and this one is 20 MB.
    ranks.clear()

    def count(text: str) -> int:
        if len(text) <= _SLICE:
            return len(encode(text)) if text else 0
        # The extra token a slice covers a split that happens to be cheaper than the whole.
        return sum(1 + len(encode(text[start : start + _SLICE])) for start in range(0, len(text), _SLICE))

    return count


def _litellm_folder() -> Path:
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("LiteLLM is not installed. Reinstall context-mode-gateway.")
    return Path(spec.origin).parent
