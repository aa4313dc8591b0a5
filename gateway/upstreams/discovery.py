"""Asks an upstream for the window that it really serves a model with, which may be far below the model's own."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.live import is_loopback
from gateway.upstreams.catalogue import provider_of
from gateway.upstreams.logins import uses_login
from gateway.upstreams.pool import CallFailed, Upstreams
from gateway.upstreams.target import Target
from policies.text.jsontext import Json

_TIMEOUT = 2
_LOADING_TIMEOUT = 300


class Probe(Struct, frozen=True):
    upstreams: Upstreams
    target: Target
    headers: Mapping[str, str]

    async def window(self, *, may_load: bool) -> int | None:
        """Raises `CallFailed` if the upstream could not be asked, as against having no answer."""
        provider = provider_of(self.target)
        if self.target.settings.litellm or provider not in (None, "openrouter", "groq", "together_ai", "mistral"):
            return None
        if uses_login(self.target, self.headers):
            # A client sends its login to a local server too, and that one answers without it.
            may_ask = self.headers and is_loopback(self.target.host)
            return await replace(self, headers={}).window(may_load=may_load) if may_ask else None
        listed = _rows(await self._ask("models"), "data")
        row = next((row for row in listed if row.get("id") == self.target.name), {})
        fields = ("max_model_len", "context_length", "context_window", "max_context_length")
        reported = [
            _at(row, "top_provider", "context_length"),
            _at(row, "meta", "n_ctx"),
            *(_at(row, f) for f in fields),
        ]
        found = min(filter(None, reported), default=None)
        # Only llama.cpp lists `meta`, and only its `props` says how many requests it takes at once.
        if provider or (found and "meta" not in row):
            return found
        props = await self._ask("props", at_root=True)
        if isinstance(props, dict) and "total_slots" in props:
            self.upstreams.slots.note(self.target, single=props["total_slots"] == 1)
        return found or _at(props, "default_generation_settings", "n_ctx") or await self._ollama(may_load)

    async def _ollama(self, may_load: bool) -> int | None:
        running = await self._ask("api/ps", at_root=True)
        if not isinstance(running, dict) or "models" not in running:
            return None
        self.upstreams.slots.note(self.target, single=True)
        if self._loaded(running) is None and may_load:
            # Only a loaded model has a window. The request would load it anyway, and then be cut without a word.
            await self._ask("api/generate", {"model": self.target.name, "stream": False}, at_root=True)
            running = await self._ask("api/ps", at_root=True)
        return self._loaded(running)

    def _loaded(self, running: Any) -> int | None:
        names = (self.target.name.lower(), f"{self.target.name.lower()}:latest")
        rows = (row for row in _rows(running, "models") if str(row.get("name")).lower() in names)
        return _at(next(rows, {}), "context_length")

    async def _ask(self, path: str, body: Json | None = None, *, at_root: bool = False) -> Any:
        target = (
            replace(self.target, base_url=str(self.target.base_url).removesuffix("/v1")) if at_root else self.target
        )
        try:
            return await self.upstreams.call(target, path, body, self.headers, _LOADING_TIMEOUT if body else _TIMEOUT)
        except CallFailed as failure:
            if not at_root and failure.status in (0, 401, 503):
                raise
            return None


def _rows(value: Any, key: str) -> list[Json]:
    rows = value.get(key) if isinstance(value, dict) else value
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _at(value: Any, *path: str) -> int | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, int) and value > 1 else None
