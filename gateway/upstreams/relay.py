"""Upstreams that speak the client's own API. Bytes go through as they are, with no cookie or redirect."""

import io
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache

import aiohttp
from yarl import URL

from gateway.config.live import is_loopback
from gateway.core.api_errors import APIError
from gateway.upstreams.headers import HOP_BY_HOP, headers_for
from gateway.upstreams.reply import Outgoing, Reply
from gateway.upstreams.target import Target
from policies.text.reasons import because

_CONNECT_TIMEOUT = 10
# The body is decoded on the way through, and the last three would speak for the gateway's own address.
_NOT_PASSED_BACK = frozenset(
    name.encode() for name in HOP_BY_HOP | {"content-encoding", "date", "server", "set-cookie", "alt-svc"}
) | {b"strict-transport-security"}


class Relay:
    def __init__(self) -> None:
        # uvicorn, and so vLLM, closes a connection that has been idle for 5 s. One reused just then would fail.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
        self._http = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    async def close(self) -> None:
        await self._http.close()

    @asynccontextmanager
    async def open(self, target: Target, outgoing: Outgoing) -> AsyncIterator[Reply]:
        """Leaving the block early drops the connection, which is how an upstream learns to stop."""
        base, proxy = _address(str(target.base_url))
        try:
            async with self._http.request(
                outgoing.method,
                URL(f"{base}/{outgoing.path}", encoded=True),
                data=_payload(outgoing.body),
                headers=headers_for(target, outgoing.headers, outgoing.path),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=target.timeout),
                allow_redirects=False,
                proxy=proxy,
            ) as response:
                named = ((name.lower(), value) for name, value in response.raw_headers)
                headers = [pair for pair in named if _is_passed_back(pair[0])]
                yield Reply(response.status, headers, response.content.iter_any())
        except aiohttp.SocketTimeoutError:
            raise APIError(504, "upstream_timeout", because("failure.timeout", target.timeout)) from None
        except aiohttp.ClientError as error:
            raise _unreachable(target, error) from None


def _is_passed_back(name: bytes) -> bool:
    return name not in _NOT_PASSED_BACK and not name.startswith((b"access-control-", b"x-context-"))


def _payload(body: bytes) -> bytes | io.BytesIO | None:
    """A large body is written in pieces, so that other requests get their turn."""
    return io.BytesIO(body) if len(body) >= 2**20 else body or None


def _unreachable(target: Target, error: aiohttp.ClientError) -> APIError:
    place = URL(str(target.base_url)).origin()
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        cause = because("failure.tls" if isinstance(error, aiohttp.ClientSSLError) else "failure.no_connection")
        return APIError(502, "upstream_unreachable", because("failure.unreachable", str(place), cause))
    return APIError(502, "upstream_broke", because("failure.broke", str(place), type(error).__name__))


@lru_cache(maxsize=256)
def _address(base_url: str) -> tuple[str, str | None]:
    """The URL as it goes on the wire, and its proxy. aiohttp's own look-up would cost a thread on every request."""
    url = URL(base_url)
    direct = is_loopback(url.host or "") or urllib.request.proxy_bypass(url.host or "")
    return str(url).rstrip("/"), None if direct else urllib.request.getproxies().get(url.scheme)
