"""A TCP relay on loopback, to stand between a gateway and its database and fail on cue."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url):
        self._address, self._state = urlsplit(url), "open"
        self._ends, self._lost, self._tasks = set(), set(), set()

    def cut(self):
        """As when the server stops: connections are closed, and so is each new one."""
        self._state = "cut"
        for end in self._ends:
            end.transport.abort()

    def silence(self):
        """As when the network fails: nothing is closed, and these connections never carry anything again."""
        self._state = "silent"
        self._lost |= self._ends

    def mend(self):
        self._state = "open"

    @asynccontextmanager
    async def running(self):
        async with await asyncio.start_server(self._accept, "127.0.0.1", 0) as server:
            user, port = self._address.netloc.rpartition("@")[0], server.sockets[0].getsockname()[1]
            self.url = self._address._replace(netloc=f"{user}@127.0.0.1:{port}").geturl()
            try:
                yield self
            finally:
                self.cut()
                await asyncio.gather(*self._tasks)

    async def _accept(self, from_client, to_client):
        self._tasks.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection(self._address.hostname, self._address.port or 5432)
        self._ends |= {to_client, to_server}
        if self._state != "open":
            self.cut() if self._state == "cut" else self.silence()
        await asyncio.gather(self._carry(from_client, to_server), self._carry(from_server, to_client))

    async def _carry(self, source, target):
        with suppress(OSError):
            while data := await source.read(2**16):
                if target not in self._lost:
                    target.write(data)
        if target not in self._lost:
            target.close()
