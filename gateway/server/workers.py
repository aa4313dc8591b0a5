"""Runs the app under uvicorn, in one process or several."""

import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import parent_process
from multiprocessing.process import BaseProcess

import uvicorn
from msgspec import Struct
from starlette.applications import Starlette
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from gateway.config.live import LiveConfig
from gateway.config.loader import Config
from gateway.config.source import Source
from gateway.core.logs import set_up_logging
from gateway.server.app import create_app
from gateway.server.entrances import Entrances

log = logging.getLogger(__name__)

KEEP_ALIVE = 75
"""Longer than clients and load balancers keep a connection, so that it is never closed under a request."""


class Worker(Struct, frozen=True):
    """Builds the app. Each worker process is handed one."""

    source: Source
    log_level: str
    entrances: Entrances | None = None

    def __call__(self) -> Starlette:
        set_up_logging(self.log_level)
        _raise_file_limit()
        _stop_with_supervisor()
        # A thread that is counting a long history must hand over quickly, since a request needs many turns to run.
        sys.setswitchinterval(0.0005)
        return create_app(LiveConfig(self.source), self.entrances)


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        super().keep_subprocess_alive()
        for process in before:
            if process not in self.processes:
                log.error("a worker ended, and was replaced", extra={"pid": process.pid, "status": process.exitcode})

    def terminate_all(self) -> None:
        """While the workers drain, a new connection is refused, so that it goes elsewhere instead of waiting."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def uvicorn_settings(worker: Worker, config: Config, workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        worker,
        factory=True,
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=4096,
        timeout_keep_alive=KEEP_ALIVE,
        # A worker that is merely slow to start would be killed, and so would each one after it.
        timeout_worker_healthcheck=120,
        timeout_graceful_shutdown=max(1, round(config.settings.server.drain)),
    )


def run(worker: Worker, config: Config, listener: socket.socket, workers: int) -> bool:
    """Returns whether it started."""
    settings = uvicorn_settings(worker, config, workers)
    if workers > 1:
        set_up_logging(worker.log_level)
        supervisor = _Supervisor(settings, sockets=[listener])
        supervisor.run()
        return all(process.exitcode != STARTUP_FAILURE for process in supervisor.processes)
    server = uvicorn.Server(settings)
    # Uvicorn raises the signal again when it has drained. With these, that ends in status 0 and not in a kill.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    server.run([listener])
    return server.started


@contextmanager
def in_background(worker: Worker, config: Config, listener: socket.socket) -> Iterator[Callable[[], bool]]:
    """Serves from a thread, which leaves all signals to the caller. Gives a way to ask whether it still does."""
    server = uvicorn.Server(uvicorn_settings(worker, config))

    def serve() -> None:
        # If it fails, its clients are refused instead of being left to wait.
        with listener:
            server.run([listener])

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield thread.is_alive
    finally:
        # Uvicorn skips its shutdown if it is told to exit while it starts.
        while thread.is_alive() and not server.started:
            thread.join(0.02)
        server.should_exit = True
        thread.join()


def _stop_with_supervisor() -> None:
    """A worker that outlived a killed supervisor would keep the port from the next one."""

    def watch(supervisor: BaseProcess) -> None:
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)

    if supervisor := parent_process():
        threading.Thread(target=watch, args=(supervisor,), daemon=True).start()


def _raise_file_limit() -> None:
    """Each stream takes two descriptors, and the usual soft limit of 1,024 would cap them at 500."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 2**16 if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
