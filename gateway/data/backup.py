"""Copies a SQLite store as it stood at one moment, while gateways go on writing to it."""

from pathlib import Path

from gateway.core.errors import OperatorError
from gateway.data.files import new_private_file
from gateway.store.database import Database, StoreError


async def back_up(url: str, target: Path) -> None:
    """The store is not migrated, so this is what to run before an upgrade."""
    if not url.startswith("sqlite:"):
        raise OperatorError("Back PostgreSQL up with its own tool: pg_dump --format=custom --file FILE URL")
    database = Database(url)
    try:
        database.check_exists()
        with new_private_file(target) as file:
            async with database.reading() as connection:
                await connection.exec_driver_sql("VACUUM INTO ?", (str(file.absolute()),))
    except StoreError as error:
        raise StoreError(f"cannot back up the store at {database.name}: {error}.") from error
    finally:
        await database.close()
