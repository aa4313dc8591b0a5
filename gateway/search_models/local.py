"""Loads and runs local models off the event loop, within a time limit."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from gateway.search_models.onnx import LocalModel

log = logging.getLogger(__name__)
T = TypeVar("T")

_RETRY = 60


class Unavailable(Exception):
    """An option cannot be used just now. The message says why, and quotes no user's text."""


class LocalModels:
    def __init__(self) -> None:
        self._loads: dict[tuple[str, Path], tuple[float, Future[LocalModel]]] = {}
        # Apart, so that no question queues behind a collection that is being embedded.
        self._for_requests, self._for_background = ThreadPoolExecutor(2), ThreadPoolExecutor(1)

    def close(self) -> None:
        for pool in (self._for_requests, self._for_background):
            pool.shutdown(wait=False, cancel_futures=True)

    def load(self, name: str, folder: Path) -> Future[LocalModel]:
        began, loading = self._loads.get((name, folder), (0, None))
        if loading is None or (loading.done() and loading.exception() and time.monotonic() - began > _RETRY):
            loading = Future()
            loading.set_running_or_notify_cancel()
            self._loads[name, folder] = time.monotonic(), loading
            # A daemon, so that a download does not hold up the exit.
            threading.Thread(target=_load, args=(name, folder, loading), daemon=True).start()
        return loading

    async def run(self, name: str, folder: Path, work: Callable[[LocalModel, Any], T], timeout: float | None) -> T:
        """Without a `timeout` it is background work. What nobody waits for any more is stopped."""
        pool, run = self._for_background if timeout is None else self._for_requests, None
        try:
            async with asyncio.timeout(timeout):
                model = await asyncio.wrap_future(self.load(name, folder))
                run = model.run_options()
                return await asyncio.get_running_loop().run_in_executor(pool, work, model, run)
        except TimeoutError:
            raise Unavailable(f"no result within {timeout:g} s" if run else f"{name} is still loading") from None
        except Unavailable:
            raise
        except Exception as error:
            raise Unavailable(f"{name} failed: {_first_line(error)}") from None
        finally:
            if run:
                run.terminate = True


def _load(name: str, folder: Path, loading: Future[LocalModel]) -> None:
    try:
        return loading.set_result(LocalModel(name, folder))
    except ImportError:
        problem = 'a local model needs the "local" extra: pip install ".[local]"'
    except Exception as error:
        # ONNX Runtime, the tokenizer and the hub's client share no base of errors.
        problem = f"{name} could not be loaded: {_first_line(error)}"
    log.error("a local model is not available", extra={"problem": problem})
    return loading.set_exception(Unavailable(problem))


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
