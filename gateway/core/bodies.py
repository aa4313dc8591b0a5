"""Reads a request's body within limits of size, time and number of values, so that no caller can hold others up."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from itertools import takewhile

import numpy as np
import zstandard
from numpy.typing import NDArray
from starlette.requests import ClientDisconnect, Request

from gateway.core.api_errors import APIError, bad_request
from gateway.core.tasks import computed
from policies.dialects.fields import TOO_DEEP
from policies.text.jsontext import Json, loads

MOST_VALUES = 1_000_000
_SLOWEST_UPLOAD = 2000
"""Bytes a second."""
_PIECE = 2**20


async def chunks_of(request: Request, timeout: float) -> AsyncIterator[bytes]:
    """Each chunk earns the sender more time, up to `timeout` ahead, so a trickle ends as a stall does."""
    clock, more = asyncio.get_running_loop().time, True
    patience = timeout
    while more:
        started = clock()
        try:
            async with asyncio.timeout(patience):
                message = await request.receive()
        except TimeoutError:
            problem = f"The body stopped arriving, or came too slowly, for {timeout:g} s (server.upload_timeout)."
            raise APIError(408, "upload_timeout", problem) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        patience = min(patience - (clock() - started) + len(chunk) / _SLOWEST_UPLOAD, timeout)
        yield chunk


async def read_body(request: Request, limit: int, timeout: float) -> bytes:
    size, chunks = 0, []
    if int(request.headers.get("content-length") or 0) > limit:
        raise too_large(limit)
    async for chunk in chunks_of(request, timeout):
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise too_large(limit)
    return b"".join(chunks)


async def decoded_body(data: bytes, headers: dict[str, str], limit: int) -> bytes:
    """Also takes `Content-Encoding` out of `headers`."""
    encoding = headers.pop("content-encoding", "").lower()
    if encoding in ("", "identity"):
        return data
    if encoding not in ("gzip", "deflate", "zstd"):
        raise APIError(415, "unsupported_encoding", "Content-Encoding must be gzip, deflate or zstd, or be left out.")
    try:
        decoded = await computed(lambda: _decompressed(data, encoding, limit + 1), long=True)
    except (zlib.error, zstandard.ZstdError):
        raise bad_request(f"The body is not valid {encoding}.") from None
    if len(decoded) > limit:
        raise too_large(limit)
    return decoded


def _decompressed(data: bytes, encoding: str, most: int) -> bytes:
    if encoding == "zstd":
        with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as stream:
            pieces = takewhile(bool, (stream.read(_PIECE) for _ in range(0, most, _PIECE)))
            return b"".join(pieces)
    return zlib.decompressobj(wbits=47).decompress(data, most)


def json_object(data: bytes) -> Json:
    if values_in(data) > MOST_VALUES:
        raise APIError(413, "too_many_values", f"A body may hold at most {MOST_VALUES:,} JSON values.")
    try:
        body = loads(data)
    except RecursionError:
        raise bad_request(TOO_DEEP) from None
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
        raise bad_request(f"The body is not valid JSON: {cause}.") from None
    if not isinstance(body, dict):
        raise bad_request("The body must be a JSON object.")
    return body


def values_in(data: bytes) -> int:
    """At least the number of values that parsing would build, and over `MOST_VALUES` only if that is nearly so.

    A value follows a comma or an opening bracket. Those within strings are told apart only where it matters.
    """
    if len(data) <= 2 * MOST_VALUES:
        return len(data) // 2
    found = 0
    for start in range(0, len(data), _PIECE):
        if (found := found + int(np.count_nonzero(_starts(data[start : start + _PIECE])))) > MOST_VALUES:
            # In UTF-16, which Python's parser also reads, a byte that looks like a quotation mark need not be one.
            return found if b"\0" in data[:4] else _outside_strings(data)
    return found


def _outside_strings(data: bytes) -> int:
    found, in_string, escape = 0, False, b""
    for start in range(0, len(data), _PIECE):
        piece = (escape + data[start : start + _PIECE]).replace(b"\\\\", b"")
        escape, piece = b"\\" * piece.endswith(b"\\"), piece.replace(b'\\"', b"") + b" "
        within = np.logical_xor.accumulate(np.frombuffer(piece, np.uint8) == ord('"')) ^ in_string
        found, in_string = found + int(np.count_nonzero(_starts(piece) & ~within)), bool(within[-1])
        if found > MOST_VALUES:
            break
    return found


def _starts(piece: bytes) -> NDArray[np.bool_]:
    codes = np.frombuffer(piece, np.uint8)
    starts: NDArray[np.bool_] = (codes == ord(",")) | (codes == ord("[")) | (codes == ord("{"))
    return starts


def too_large(limit: int, what: str = "The body") -> APIError:
    return APIError(413, "request_too_large", f"{what} is larger than {limit / 2**20:.3g} MB (server.max_body).")
