"""The inspector's link. Its token is in the fragment, which a browser sends to no server."""

import hmac
from urllib.parse import quote

from sqlalchemy import select

from gateway.store.database import Database
from gateway.store.tables import secrets


def link(address: str, token: str) -> str:
    return f"{address.rstrip('/')}/inspector#token={quote(token, safe='')}"


def metrics_token(admin_token: str) -> str:
    """It opens `/metrics` and nothing else, so a scraper need not be trusted with conversations."""
    return hmac.digest(admin_token.encode(), b"metrics", "sha256").hex()[:32]


async def last_address(database: Database) -> str | None:
    """Where this store was last served; None if it never was."""
    rows = await database.rows(select(secrets.c.value).where(secrets.c.name == "address"))
    return rows[0].value if rows else None


async def note_address(database: Database, address: str) -> None:
    async with database.writing() as connection:
        await connection.execute(database.upsert(secrets), {"name": "address", "value": address})
