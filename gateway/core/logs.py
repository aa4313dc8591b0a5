"""One line an event: JSON, or `key=value` on a terminal. No line holds a prompt's text or a key."""

import json
import logging
import re
import sys
import traceback
from datetime import UTC, datetime

_STANDARD = frozenset({*vars(logging.makeLogRecord({})), "message", "color_message"})
_PLAIN_SPOKEN = ("uvicorn", "asyncio")
"""Their messages open with fixed words."""


class LineFormatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json, self._encode = as_json, json.JSONEncoder(default=str).encode

    def format(self, record: logging.LogRecord) -> str:
        event, fields = _ours(record) if record.name.partition(".")[0] == "gateway" else _theirs(record)
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote whatever it failed on.
            frames = traceback.extract_tb(error.__traceback__)
            fields |= {"error": type(error).__name__, "trace": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
        at = datetime.fromtimestamp(record.created, UTC)
        if self._as_json:
            line = {"time": at.isoformat(timespec="milliseconds"), "level": record.levelname.lower(), "event": event}
            return self._encode(line | fields)
        pairs = " ".join(f"{name}={_plain(value)}" for name, value in fields.items())
        return f"{at.astimezone():%H:%M:%S} {record.levelname.lower():7} {event} {pairs}".rstrip()


def set_up_logging(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LineFormatter(as_json=not sys.stderr.isatty()))
    # Libraries stay at warnings: below that, some of them log the requests that they make.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gateway").setLevel(level.upper())
    logging.getLogger("gateway").handlers.clear()
    # No line shows them, and each costs something on every request.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.captureWarnings(True)
    # When a line cannot be written, as on a full disk, the report of that would quote its arguments.
    logging.raiseExceptions = False


def set_up_command_logging(*, tracebacks: bool = False) -> None:
    """Prints each warning once, although a replay may meet it on every request. A traceback has the error's words."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(seen)
        seen.add(repr((_ours(record), record.exc_info and record.exc_info[0])))
        return len(seen) > before

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(None if tracebacks else LineFormatter(as_json=False))
    handler.addFilter(is_new)
    logging.getLogger("gateway").handlers = [handler]


def _ours(record: logging.LogRecord) -> tuple[str, dict[str, object]]:
    return record.getMessage(), {name: v for name, v in vars(record).items() if name not in _STANDARD and v != ""}


def _theirs(record: logging.LogRecord) -> tuple[str, dict[str, object]]:
    """A library's message may quote a request, so the line says where it came from instead."""
    event = "a library reported something"
    if record.name.partition(".")[0] in _PLAIN_SPOKEN:
        numbers = all(isinstance(argument, int | float) for argument in record.args or ())
        event = re.split(r"[\n<('\"]", record.getMessage() if numbers else str(record.msg), maxsplit=1)[0].strip()
    return event, {"logger": record.name, "source": f"{record.pathname}:{record.lineno}"}


def _plain(value: object) -> str:
    text = str(value)
    return text if text.isprintable() and " " not in text else repr(text)
