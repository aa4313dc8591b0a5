"""A number of a sheet or a chart, as its format shows it. A date is written in a way that is not ambiguous."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, to_excel
from xlfmt import format_value

GENERAL = "General"
BUILT_IN: dict[int, str] = {
    **BUILTIN_FORMATS,
    # These are the dates and times of East Asian editions.
    **dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd hh:mm:ss"),
    **dict.fromkeys([32, 33], "hh:mm:ss"),
    # openpyxl's copy of this one lacks its semicolons.
    44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)',
}
_LITERAL = r'"[^"]*"|\[[^\]]*\]|[\\_*].'
_LONGEST_CODE = 255
_PROBE = 1234567.123456


def shown(written: str, code: str, *, from_1904: bool = False) -> str:
    """`written` is the value as the file holds it. One that is no number, such as #N/A, stays as it is."""
    try:
        value = float(written)
    except ValueError:
        return written
    if code.lower() not in ("general", "@", ""):
        with suppress(Exception):  # A format or a date that makes no sense costs only the look of the number.
            return _formatted(value, code, from_1904)
    return written if written.isdecimal() else f"{value:.15g}"


@lru_cache(maxsize=4096)
def _formatted(value: float, code: str, from_1904: bool) -> str:
    code, is_date, is_duration = _understood(code)
    if is_date:
        moment = from_excel(value, MAC_EPOCH if from_1904 else WINDOWS_EPOCH, timedelta=is_duration)
        return _date(moment, code) if isinstance(moment, datetime) else _time(moment)
    if 1 <= abs(value) < 1e12 and (pattern := _pattern(code, value < 0)):
        before, comma, unit, after = pattern
        return f"{before}{Decimal(repr(abs(value))).quantize(unit, ROUND_HALF_UP):{comma}f}{after}"
    return _by_library(value, code)


@lru_cache(maxsize=256)
def _pattern(code: str, is_negative: bool) -> tuple[str, str, Decimal, str] | None:
    """Most formats only round a number and put signs around it. The library would take most of a large sheet's time.

    It gives what is before the number, its separator of thousands, the unit that it is rounded to, and what follows.
    """
    large, small = (_by_library(-probe if is_negative else probe, code) for probe in (_PROBE, 1))
    found = re.fullmatch(r"(\D*)1(,?)234\2(?:567)(\.\d+)?(\D*)", large)
    if not found or re.search(r"\[[<>=]", code):
        return None
    before, comma, decimals, after = found.groups("")
    one = Decimal(f"1{re.sub('[0-9]', '0', decimals)}")
    return (before, comma, one, after) if small == f"{before}{one}{after}" else None


def _by_library(value: float, code: str) -> str:
    text = str(format_value(value, code)).strip()
    # Some formats show that a number is negative by its colour alone.
    if value < 0 and re.search("[1-9]", text) and text == format_value(-value, code).strip():
        return f"-{text}"
    return text


@lru_cache(maxsize=256)
def _understood(code: str) -> tuple[str, bool, bool]:
    """The code as Excel would save it, whether it shows a date or a time, and whether that is a duration."""
    code = code[:_LONGEST_CODE]
    if re.search(r"#|(?<![.0])0", re.sub(_LITERAL, "", code)):
        # Programs write `0.00 USD` without the quotation marks, and its letters would be taken for those of a date.
        words = rf"({_LITERAL}|[Ee][+-]|{GENERAL})|[A-Za-z]+"
        code = re.sub(words, lambda found: found[1] or f'"{found[0]}"', code)
    return code, is_date_format(code), is_timedelta_format(code)


def _date(value: datetime, code: str) -> str:
    """Only the parts that the format shows. A whole date is written year first."""
    has_time, has_weekday, parts = _date_parts(code)
    if parts and parts != "dmy":
        if parts == "dm" and re.search(r"(?i)(?<!m)mm?\W+d|d\W+mm?(?!m)", code):
            code = "ddd " * has_weekday + "d mmm" + " hh:mm" * has_time  # 3/4 may be in March or in April.
        return _by_library(to_excel(value), re.sub(rf"(?i)({_LITERAL})|y+", lambda found: found[1] or "yyyy", code))
    words = [_by_library(to_excel(value), "dddd")] if has_weekday else []
    if parts:
        words.append(str(value.date()))
    if has_time and (value.time() != time() or not parts):
        words.append(str(value.time()))
    return " ".join(words)


@lru_cache(maxsize=256)
def _date_parts(code: str) -> tuple[bool, bool, str]:
    """Whether it shows a time, whether it shows a weekday, and the letters of the day, month and year if shown."""
    letters = re.sub(rf"{_LITERAL}|am/pm|a/p", " ", code.lower()).partition(";")[0]
    # An m is a minute after an hour or before a second.
    letters, times = re.subn(r"h+(?:\W*mm?(?!m))?|(?:(?<!m)mm?\W*)?s+", "", letters)
    letters, weekdays = re.subn("d{3,}|a{3,}", "", letters)
    letters = re.sub("[eb]", "y", letters)  # These are the years of other calendars.
    return bool(times), bool(weekdays), "".join(part for part in "dmy" if part in letters)


def _time(value: time | timedelta) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)
