"""What kind of thing a tool result is: JSON or text, a success or an error."""

import json
import re
from typing import Any, NoReturn

import msgspec

from policies.dialects.content import ToolResult
from policies.text.jsontext import deeper_than

_DEEPEST = 60
_OPENING = re.compile(r"\s*[\[{]")
_FAILED = ("error", "failed", "failure", "fail", "fatal", "失败", "错误")
_ERROR_FIELDS = ("error", "errors", "exception", "error_message", "errorMessage", "is_error", "isError", "错误")
_STATUS_FIELDS = ("status", "state", "level", "result", "type", "status_code", "statusCode", "状态")
_EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "errcode")
_CODE_FIELDS = (
    "code",
    "error_code",
    "errorCode",
    "err_code",
    "errCode",
    "errno",
    "ret",
    "retcode",
    "retCode",
    "错误码",
)
_MESSAGE_FIELDS = ("message", "msg", "errmsg", "errMsg", "err_msg", "error_msg", "errorMsg", "detail", "reason")
_GOOD_CODE = re.compile(r"0*|2\d\d|ok|success", re.IGNORECASE)
_GOOD_NEWS = re.compile(r"^\W*(?:ok|done)\W*$|(?<!not )\bsucce|(?<![不未没])成功", re.IGNORECASE)
_ERROR_LINE = re.compile(
    r"^[\W_]{0,4}(?:(?i:error|fatal|failed|failure|exception|panic|tool_use_error)(?![\w.-])|错误|失败|异常"
    r"|(?:E +)?[\w.]{0,120}(?:Error|Exception)(?::|\s*$))"
    r"|(?i:exit(?:ed with)? (?:code|status):? -?[1-9]|command not found|no such file or directory|permission denied)",
    re.MULTILINE,
)
_FAILED_RUN = re.compile(r"(?i)exit(?:ed with)?[ _](?:code|status)\"?:? ?-?[1-9]|\b[1-9]\d* (?:failed|failing)\b")
_BRIEF = 400


def is_failed_run(text: str) -> bool:
    return bool(_FAILED_RUN.search(f"{text[: _BRIEF // 2]}\n{text[-_BRIEF // 2 :]}"))


def has_failed(result: ToolResult) -> bool:
    """A long text may be a file or a log that only speaks of errors, so it takes an exit status or a count of them."""
    text = result.text
    if result.failed or is_failed_run(text):
        return True
    value = parsed(text)
    return (value is not None or len(text) <= _BRIEF) and bool(failure(text, value))


def parsed(text: str) -> Any:
    """The object or array that `text` is, else None. `written` gives its numbers back digit for digit."""
    if not _OPENING.match(text):
        return None
    try:
        value = _decoded(text)
    except (ValueError, RecursionError):
        return None
    return None if deeper_than(value, _DEEPEST) else value


def written(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        # Only the standard library writes a lone surrogate, and it cannot write a number as it was spelled.
        if isinstance(value, dict):
            return "{" + ",".join(f"{written(key)}:{written(child)}" for key, child in value.items()) + "}"
        return f"[{','.join(map(written, value))}]" if isinstance(value, list) else json.dumps(value)


def has_remark(value: Any) -> bool:
    """An object, or one inside it, has something to say other than that all went well."""
    if not isinstance(value, dict):
        return False
    return bool(_remark(value) or failure_in(value)) or any(map(has_remark, value.values()))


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
    coded = (key for key in _CODE_FIELDS if key in value and _is_error_code(key, value[key]) and _remark(value))
    return next((_with_message(value, key) for key in (*exited, *refused, *coded)), "")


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


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.Decoder(float_hook=_number).decode(text)
    except ValueError:
        # The fast parser refuses lone surrogates.
        return json.loads(text, parse_float=_number, parse_constant=_refuse)


def _number(text: str) -> float | msgspec.Raw:
    return number if "e" not in text and repr(number := float(text)) == text else msgspec.Raw(text.encode())


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _remark(value: dict[str, Any]) -> str:
    said = (text for key in _MESSAGE_FIELDS if isinstance(text := value.get(key), str))
    return next((text for text in said if text and not _GOOD_NEWS.search(text[:200])), "")


def _is_error_code(key: str, code: Any) -> bool:
    """A plain `code` that is not a number may as well be a product's or a country's."""
    if not isinstance(code, str | int) or _GOOD_CODE.fullmatch(str(code)):
        return False
    return key != "code" or str(code).lstrip("-").isdigit()


def _is_http_error(key: str, status: Any) -> bool:
    return key.startswith("status") and isinstance(status, int) and 400 <= status < 600


def _with_message(value: dict[str, Any], key: str) -> str:
    said = (name for name in (key, *_MESSAGE_FIELDS, "stderr") if name in value)
    return ", ".join(f"{name}: {written(value[name])}" for name in said)
