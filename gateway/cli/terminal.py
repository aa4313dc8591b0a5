"""Prints stored text as text: no markup or escape sequence in it takes effect."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import msgspec
import typer
from rich.cells import cell_len

# Control characters, lone surrogates, and the marks that reorder the text around them.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]"


def safe(value: object) -> str:
    return re.sub(_UNSAFE, _escaped, str(value).replace("\r\n", "\n"))


def one_line(value: object, width: int = 80) -> str:
    text = safe(" ".join(str(value)[: 20 * width].split()))
    return text if len(text) <= width else text[: width - 1] + "…"


def say(*parts: object, style: str = "", error: bool = False) -> None:
    """`style` is bold, dim or a colour."""
    text = " ".join(map(safe, parts))
    if style in ("bold", "dim"):
        text = typer.style(text, bold=True) if style == "bold" else typer.style(text, dim=True)
    elif style and not os.environ.get("NO_COLOR"):
        text = typer.style(text, fg=style)
    typer.echo(text, err=error)


def say_json(value: object, *, indent: int | None = 2) -> None:
    written = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent)
    sys.stdout.buffer.write(re.sub(_UNSAFE, _escaped, written).encode() + b"\n")
    sys.stdout.flush()


def say_table(heads: Sequence[str], rows: Iterable[Sequence[object]], widths: Sequence[int] | None = None) -> list[int]:
    """Nothing is cut to fit, so an id can always be copied. Give back the `widths` to add rows without the heads."""
    rows = list(rows)
    numeric = [all(isinstance(row[n], int | float | None) for row in rows) for n in range(len(heads))]
    cells = [[_cell(value) for value in row] for row in rows]
    wide = [max(map(cell_len, column)) for column in zip(heads, *cells, strict=True)]
    wide = [max(pair) for pair in zip(wide, widths or wide, strict=True)]

    def line(row: Sequence[str]) -> str:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, wide, strict=True))
        return "  ".join(
            pad + cell if right else cell + pad for cell, pad, right in zip(row, pads, numeric, strict=True)
        )

    if widths is None:
        say(line(heads).rstrip(), style="bold")
    if cells:
        say("\n".join(line(row).rstrip() for row in cells))
    return wide


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to tell how much is done, and of how much. Only a terminal is shown the bar."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def when(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M:%S")


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int | float) else one_line(value, 300)


def _escaped(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"
