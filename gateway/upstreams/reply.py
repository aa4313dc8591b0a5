"""What every kind of upstream takes and gives: the client's own API, as bytes."""

from collections.abc import AsyncIterator, Mapping

from msgspec import Struct


class Outgoing(Struct, frozen=True):
    path: str
    """Under the base URL, with any query, as it goes on the wire."""
    body: bytes
    headers: Mapping[str, str]
    """The caller's. The target decides which of them are sent."""
    method: str = "POST"

    __repr__ = object.__repr__  # It holds a key.


class Reply(Struct, frozen=True):
    status: int
    headers: list[tuple[bytes, bytes]]
    """With lower-case names, and fit to be passed on to the client."""
    chunks: AsyncIterator[bytes]

    def header(self, name: bytes) -> str:
        return next((value for key, value in self.headers if key == name), b"").decode("latin-1")

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])
