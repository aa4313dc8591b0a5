"""Runs a command as if nothing stood around it: the terminal, its signals and its exit status are its own."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from gateway.cli.launch.command import Command
from gateway.cli.terminal import say

_NOT_FOUND, _NOT_EXECUTABLE, _BY_SIGNAL = 127, 126, 128
"""Exit statuses, as a shell gives them."""
_FROM_THE_TERMINAL = ("SIGINT", "SIGQUIT", "SIGBREAK")
"""The command gets these by itself, and an agent takes Ctrl-C only to mean the end of a turn."""
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def start(command: Command) -> subprocess.Popen[bytes]:
    name, *words = *command.program, *command.arguments
    started: list[subprocess.Popen[bytes]] = []
    early: list[int] = []
    # Unlike an ignored signal, a handled one is not inherited.
    _handle(_FROM_THE_TERMINAL, lambda number: None)
    _handle(_PASSED_ON, lambda number: started[0].send_signal(number) if started else early.append(number))
    try:
        # Descriptors stay open, since the shell may have given the command some, as for `<(ls)`.
        started.append(subprocess.Popen([shutil.which(name) or name, *words], env=command.environment, close_fds=False))
    except OSError as error:
        say(f"cannot run {name}: {error.strerror}.", style="red", error=True)
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE)
    for number in early:
        started[0].send_signal(number)
    return started[0]


def _handle(names: tuple[str, ...], handler: Callable[[int], None]) -> None:
    for number in (getattr(signal, name) for name in names if hasattr(signal, name)):
        # One that is ignored, as under nohup, stays so for the command too.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: handler(received))


def exit_as(status: int) -> NoReturn:
    """`status` is negative for a signal. A shell stops a loop only if its command was itself ended by Ctrl-C."""
    if status == -signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(status if status >= 0 else _BY_SIGNAL - status)


@contextmanager
def output_to(log: Path) -> Iterator[None]:
    """Whatever this process or a library prints would otherwise land in the middle of the command's screen."""
    target = os.open(os.devnull, os.O_WRONLY)
    with suppress(OSError):
        log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        os.dup2(file := os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), target, inheritable=False)
        os.close(file)
    terminal = os.dup(2)
    for descriptor in (1, 2):
        os.dup2(target, descriptor)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(terminal, 2)
