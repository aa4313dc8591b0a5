"""The export file: JSON lines. A header, one line a row, and a checksum of all that, by which a cut file is known."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from typing import IO, Any

import msgspec
from msgspec import Struct
from sqlalchemy import BigInteger, Column, Table

from gateway.core.errors import OperatorError
from gateway.data.layout import session_tables
from gateway.store.rows import Row
from gateway.store.tables import AnyText, pins, prompts, sessions
from gateway.store.upgrade import formats
from policies.text.jsontext import dumps, loads

_KIND = "ctxmode-export"
_LONGEST_HEADER = 4096


class Header(Struct, frozen=True):
    kind: str
    format: str
    """Of the store that it came from."""
    origin: str
    """Tells whether another store would give a passed-through key the same tenant."""
    tenant_secret: str | None = None

    @classmethod
    def new(cls, origin: str, tenant_secret: str | None) -> "Header":
        return cls(_KIND, formats()[-1], origin, tenant_secret)


class ArchiveWriter:
    def __init__(self, file: IO[bytes], header: Header) -> None:
        self._file, self._hash = file, hashlib.sha256()
        self._line(header)

    def add(self, table: Table, row: Mapping[Any, Any]) -> None:
        values = ((str(column.name), row[column.name]) for column in _carried(table))
        self._line(
            {"table": str(table.name), "row": {n: b64encode(v).decode() if type(v) is bytes else v for n, v in values}}
        )

    def end(self) -> None:
        self._line({"sha256": self._hash.hexdigest()})

    def _line(self, value: object) -> None:
        line = dumps(value) + b"\n"
        self._hash.update(line)
        self._file.write(line)


def read_header(file: IO[bytes]) -> Header:
    file.seek(0)
    try:
        header = msgspec.json.decode(file.readline(_LONGEST_HEADER), type=Header)
    except ValueError:
        header = None
    if header is None or header.kind != _KIND:
        raise OperatorError("That is not a file from `ctxmode export`. Nothing was imported.")
    if header.format not in formats():
        raise OperatorError(
            "That file was exported by a newer version. Upgrade context-mode-gateway. Nothing was imported."
        )
    return header


def read_rows(file: IO[bytes]) -> Iterator[tuple[Table, Row]]:
    """Rows that either database would accept. Only at its end is the file known to be whole."""
    file.seek(0)
    hashed = hashlib.sha256(file.readline())
    tables = {table.name: table for table in (sessions, prompts, pins, *session_tables())}
    for number, line in enumerate(file, 2):
        try:
            record = loads(line)
            if "sha256" in record:
                if record["sha256"] != hashed.hexdigest() or file.read(1):
                    raise damaged("its checksum does not match")
                return
            table = tables[record["table"]]
            row = {column.name: _value(column, record["row"].get(column.name)) for column in _carried(table)}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise damaged(f"line {number:,} is not a row" if line.endswith(b"\n") else "it is cut short") from None
        hashed.update(line)
        yield table, row
    raise damaged("it is cut short")


def damaged(how: str) -> OperatorError:
    return OperatorError(f"That export is damaged: {how}. Nothing was imported.")


def _carried(table: Table) -> list[Column[Any]]:
    """Serial numbers are each store's own. Rows are written in their order, and get new ones."""
    return [column for column in table.columns if column is not table.autoincrement_column]


def _value(column: Column[Any], value: Any) -> Any:
    any_text = isinstance(column.type, AnyText)
    kind = str if any_text else column.type.python_type
    if value is None and column.nullable:
        return None
    if kind is bytes:
        return b64decode(value, validate=True)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise TypeError
    if kind is int and abs(value) >= 2 ** (63 if isinstance(column.type, BigInteger) else 31):
        raise ValueError
    if kind is str and not any_text and b"\0" in value.encode():
        raise ValueError
    return value
