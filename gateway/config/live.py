"""The config in force. A saved edit replaces it whole; a broken one is reported and changes nothing."""

import asyncio
import ipaddress
import logging

from gateway.config.document import ConfigError
from gateway.config.loader import Config, build
from gateway.config.source import Source

log = logging.getLogger(__name__)

_INTERVAL = 0.2


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(config: Config, host: str) -> None:
    if config.settings.holds_a_key and not config.settings.keys and not is_loopback(host):
        problem = f"anyone who can reach {host} could spend the key that the gateway holds"
        raise config.document.error(("server", "host"), f"{problem}. Set `keys`, or listen on 127.0.0.1.")


class LiveConfig:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._read = source.read()
        self.current = build(source, self._read)
        self.host = self.current.settings.server.host
        self.error: str | None = None
        """Why the file as it now stands is not in force."""

    async def watch(self) -> None:
        """Compares contents, which notices replaced files, symlinks and mounted volumes alike."""
        seen = self._read
        while self.source.path:
            await asyncio.sleep(_INTERVAL)
            try:
                previous, seen = seen, None
                seen = self.source.read()
                # A file that is still being written may be valid and lack its last half, so it must hold still.
                if seen == previous and seen != self._read:
                    self._read = seen
                    self._replace(await asyncio.to_thread(build, self.source, seen))
            except ConfigError as error:
                if str(error) != self.error:
                    log.error("config not applied; the last good one stays", extra={"problem": str(error)})
                self.error, self._read = str(error), seen

    def _replace(self, new: Config) -> None:
        if new.store != self.current.store:
            raise new.document.error(("store",), "changing the store takes a restart")
        if self.current.settings.keys and not new.settings.keys:
            raise new.document.error(("keys",), "removing all keys takes a restart")
        check_exposure(new, self.host)
        self.current, self.error = new, None
        log.info("config applied", extra={"version": new.version})
