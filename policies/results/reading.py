"""What kind of thing a tool result is: JSON or text, a success or an error."""

import re
from typing import Any

from policies.jsontext import deeper_than, dumps, loads

_DEEPEST = 60
_OPENING = re.compile(r"\s*[\[{]")
_FAILED = ("error", "failed", "failure", "fail", "fatal", "失败", "错误")
_ERROR_FIELDS = ("error", "errors", "exception", "error_message", "errorMessage", "is_error", "isError", "错误")
_STATUS_FIELDS = ("status", "state", "level", "result", "type", "status_code", "statusCode", "状态")
_EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "errcode")
_ERROR_LINE = re.compile(
    r"^[\W_]{0,4}(?:(?i:error|fatal|failed|failure|exception|panic|tool_use_error)(?![\w.-])|错误|失败|异常"
    r"|(?:E +)?[\w.]{0,120}(?:Error|Exception)(?::|\s*$))"
    r"|(?i:exit(?:ed with)? (?:code|status):? -?[1-9]|command not found|no such file or directory|permission denied)",
    re.MULTILINE,
)


def parsed(text: str) -> Any:
    """The object or array that `text` is, else None."""
    if not _OPENING.match(text):
        return None
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return None
    return None if deeper_than(value, _DEEPEST) else value


def written(value: Any) -> str:
    return dumps(value).decode()


def failure_in(value: Any) -> str:
    """The field by which a JSON object reports an error, written out; empty if it reports none."""
    if not isinstance(value, dict):
        return ""
    for key in _ERROR_FIELDS:
        if value.get(key):
            return f"{key}: {written(value[key])}"
    for key in _STATUS_FIELDS:
        status = value.get(key)
        if status.lower() in _FAILED if isinstance(status, str) else _is_http_error(key, status):
            return _with_message(value, key)
    exited = (key for key in _EXIT_FIELDS if isinstance(value.get(key), int) and value[key])
    refused = (key for key in ("ok", "success") if value.get(key) is False)
    return next((_with_message(value, key) for key in (*exited, *refused)), "")


def failure(text: str, value: Any) -> str:
    """What shows that a result is an error, if anything does. In text, that is said at the start or at the end."""
    if value is not None:
        return failure_in(value)
    opening, ending = text[:600].splitlines()[:3], text[-1200:].splitlines()[-8:]
    said = [n for n, line in enumerate(opening) if _ERROR_LINE.search(line)]
    if said:
        line = opening[said[0]].strip()
        return " ".join(opening[said[0] : said[0] + 2]).strip() if line.endswith((":", "：")) else line
    lines = [line.strip() for line in ending if _ERROR_LINE.search(line)]
    return lines[0] if lines else ""


def _is_http_error(key: str, status: Any) -> bool:
    return key.startswith("status") and isinstance(status, int) and 400 <= status < 600


def _with_message(value: dict[str, Any], key: str) -> str:
    said = (name for name in (key, "message", "msg", "errmsg", "detail", "stderr") if name in value)
    return ", ".join(f"{name}: {written(value[name])}" for name in said)
