"""A file of what a comparison has paid for, written as it arrives, so that nothing is paid for twice."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gateway.core.errors import OperatorError
from policies.text.jsontext import dumps, loads

T = TypeVar("T")

_HEADING = b'{"ctxmode_answers":1}'


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self._values = path, dict[str, Any]()
        try:
            heading, *lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
        except OSError as error:
            raise OperatorError(f"cannot read {path}: {error.strerror}.") from None
        if heading.strip() != _HEADING and (heading or lines):
            raise OperatorError(f"{path} was not written by `replay --ask`. Name another file with --answers.")
        for line in lines:
            # A run that was killed may have written part of a line.
            with suppress(ValueError, TypeError):
                key, self._values[key] = loads(line)

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self._values.get(key)
        return None if value is None else msgspec.convert(value, kind)

    def put(self, key: str, value: object) -> None:
        """None takes the key away."""
        self._values[key] = msgspec.to_builtins(value)
        try:
            # It holds users' text.
            with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write((b"" if file.tell() else _HEADING) + b"\n" + dumps([key, value]))
        except OSError as error:
            raise OperatorError(f"cannot write {self.path}: {error.strerror}. Name another with --answers.") from None

    async def once(self, key: str, kind: type[T], make: Callable[[], Awaitable[T]]) -> T:
        if (value := self.get(key, kind)) is None:
            self.put(key, value := await make())
        return value
