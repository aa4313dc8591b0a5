"""One line an event: JSON, or `key=value` on a terminal. No line holds a prompt's text or a key."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

_STANDARD = frozenset({*vars(logging.makeLogRecord({})), "message", "color_message"})


class LineFormatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD and value != ""}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote whatever it failed on.
            frames = traceback.extract_tb(error.__traceback__)
            fields |= {"error": type(error).__name__, "trace": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
        at, event = datetime.fromtimestamp(record.created, UTC), record.getMessage().strip()
        if self._as_json:
            line = {"time": at.isoformat(timespec="milliseconds"), "level": record.levelname.lower(), "event": event}
            return json.dumps(line | fields, default=str)
        pairs = " ".join(f"{name}={_plain(value)}" for name, value in fields.items())
        return f"{at.astimezone():%H:%M:%S} {record.levelname.lower():7} {event} {pairs}".rstrip()


def set_up_logging(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LineFormatter(as_json=not sys.stderr.isatty()))
    # Libraries stay at warnings: below that, some of them log the requests that they make.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gateway").setLevel(level.upper())


def _plain(value: object) -> str:
    text = str(value)
    return text if text.isprintable() and " " not in text else repr(text)
