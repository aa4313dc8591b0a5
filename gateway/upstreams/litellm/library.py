"""Imports LiteLLM so that it contacts no host, reads no `.env`, and prints and logs nothing."""

import importlib
import inspect
import logging
import os
import warnings
from typing import Any

from msgspec import Struct

_BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in _BUNDLED}


class LoadedLiteLLM(Struct, frozen=True):
    module: Any
    own_arguments: frozenset[str]
    """The names that LiteLLM acts on itself, instead of sending them to the provider."""

    async def close(self) -> None:
        await importlib.import_module("litellm.litellm_core_utils.logging_worker").GLOBAL_LOGGING_WORKER.stop()
        await self.module.close_litellm_async_clients()
        self.module.in_memory_llm_clients_cache.flush_cache()


def load_library() -> LoadedLiteLLM:
    """Takes seconds, so it belongs in a thread."""
    # In any other mode, the import copies the nearest .env into the environment.
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    os.environ.update(OFFLINE)
    # Its warnings and errors quote prompts and replies, and so do pydantic's about its models.
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")

    litellm: Any = importlib.import_module("litellm")
    litellm.telemetry = False
    litellm.suppress_debug_info = litellm.turn_off_message_logging = litellm.disable_hf_tokenizer_download = True
    listed = importlib.import_module("litellm.types.utils").all_litellm_params
    calls = (litellm.completion, litellm.acompletion, litellm.embedding, litellm.aresponses)
    named = (name for call in calls for name in inspect.signature(call).parameters)
    return LoadedLiteLLM(litellm, frozenset({*listed, *named, *litellm.OPENAI_CHAT_COMPLETION_PARAMS}))
