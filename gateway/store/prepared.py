"""The few statements that every request makes: compiled once by SQLAlchemy, then handed straight to the driver.

SQLAlchemy's own cursor takes three trips to aiosqlite's thread each time, and more CPU than the database does.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import BindParameter, ClauseElement, Insert, Update, bindparam
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.database import driver_of
from gateway.store.rows import Row


class PreparedWrite:
    """For use in a transaction that has begun. Every row, of every call, must have the same keys."""

    def __init__(self, statement: Insert | Update) -> None:
        self._statement = statement
        self._sql = ""
        self._names: Sequence[str] = ()
        self._converters: list[tuple[int, Any]] = []

    async def run(self, connection: AsyncConnection, rows: list[Row]) -> None:
        if not self._sql:
            dialect = connection.dialect
            compiled: Any = self._statement.compile(dialect=dialect, column_keys=list(rows[0]), for_executemany=True)
            self._sql, self._names = str(compiled), compiled.positiontup
            converters = (compiled.binds[name].type.bind_processor(dialect) for name in self._names)
            self._converters = [(n, convert) for n, convert in enumerate(converters) if convert]
        values = list(map(list, map(itemgetter(*self._names), rows)))
        for n, convert in self._converters:
            for row in values:
                row[n] = convert(row[n])
        await driver_of(connection).executemany(self._sql, values)


class ByKeys:
    """A query by a list of keys. Its values come back as they are stored."""

    def __init__(self, query: Callable[[list[BindParameter[str]]], ClauseElement]) -> None:
        self._query = query
        self._compiled: dict[int, tuple[str, list[int]]] = {}

    async def run(self, connection: AsyncConnection, keys: Sequence[str]) -> Sequence[Sequence[Any]]:
        # The list is padded to a power of two, so that a few statements serve every length.
        size = 1 << (len(keys) - 1).bit_length()
        if size not in self._compiled:
            query = self._query([bindparam(f"k{n}", "") for n in range(size)])
            compiled: Any = query.compile(dialect=connection.dialect)
            self._compiled[size] = str(compiled), [int(name[1:]) for name in compiled.positiontup]
        sql, places = self._compiled[size]
        values = tuple([keys[n] if n < len(keys) else None for n in places])
        if connection.dialect.name != "sqlite":
            # Through SQLAlchemy, which begins the transaction with the first statement that it sees.
            return (await connection.exec_driver_sql(sql, values)).all()
        rows: Sequence[Sequence[Any]] = await driver_of(connection).execute_fetchall(sql, values)
        return rows
