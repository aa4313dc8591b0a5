"""The gateway's socket. It is opened before anything slow is done, so that a port in use is reported at once."""

import socket
from urllib.parse import urlsplit

from gateway.config.live import check_exposure, is_loopback
from gateway.config.loader import Config
from gateway.core.errors import OperatorError


def listen(config: Config) -> socket.socket:
    host, port = config.settings.server.host, config.settings.server.port
    check_exposure(config, host)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise OperatorError(f"cannot listen on {host}:{port}: {cause}. Choose another with --host or --port.") from None
    listener.set_inheritable(True)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_vacant(address: str) -> bool:
    """Whether it is on this machine, and nothing listens there."""
    parts = urlsplit(address)
    if not is_loopback(parts.hostname or ""):
        return False
    try:
        with socket.create_connection((parts.hostname, parts.port or 80), timeout=1):
            return False
    except OSError:
        return True
