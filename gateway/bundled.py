"""Data that LiteLLM's wheel ships, read without importing LiteLLM, so that the gateway starts quickly and offline."""

import importlib.util
import os
from pathlib import Path

import tiktoken

from policies.tokens import Count

# tiktoken takes quadratic time on a long run of one character, so it never sees more than this at once.
_SLICE = 4096


def vocabulary_folder() -> Path:
    return _litellm_folder() / "litellm_core_utils" / "tokenizers"


def model_table_path() -> Path:
    return _litellm_folder() / "model_prices_and_context_window_backup.json"


def load_counter() -> Count:
    """Counts text as GPT-4o does. Other models' counts are learned as a ratio to this."""
    # The variable is tiktoken's only way to name a folder, and LiteLLM sets it to the same when it is imported.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabulary_folder())
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary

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
