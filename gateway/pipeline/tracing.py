"""Where a request's work is reported for tracing. OpenTelemetry is imported only if its variables turn it on."""

import logging
import os
from contextlib import AbstractContextManager, nullcontext

from starlette.requests import Request
from starlette.types import Send

from gateway.pipeline.exchange import Exchange
from gateway.pipeline.summariser import SummaryRequest, SummaryResult
from gateway.upstreams.paths import APIPath

log = logging.getLogger(__name__)

_UNTRACED = nullcontext()


class Tracing:
    """Reports nothing."""

    def request(self, request: Request, path: APIPath, send: Send) -> AbstractContextManager[Send]:
        """Surrounds the whole of a request, whose reply must go through the `Send` that it gives."""
        return nullcontext(send)

    def attempt(self, exchange: Exchange) -> AbstractContextManager[None]:
        """Surrounds an attempt's calls of the upstream, within `request`."""
        return _UNTRACED

    def summary(self, order: SummaryRequest, result: SummaryResult) -> None:
        """For a call of the summariser that has just ended."""

    async def close(self) -> None:
        """Sends what is still waiting."""


def tracing_from_environment() -> Tracing:
    """A platform may set the variables for every program, so a fault in them does not stop the gateway."""
    if not (exporters := _exporters()):
        return Tracing()
    try:
        from gateway.pipeline.spans import Spans

        return Spans(exporters)
    except ImportError:
        problem = "OpenTelemetry is not installed. Install context-mode-gateway[otel]."
    except LookupError as missing:
        problem = (
            f"No exporter named {missing} is installed. Check OTEL_TRACES_EXPORTER and OTEL_EXPORTER_OTLP_PROTOCOL."
        )
    except (ValueError, OSError):
        # The SDK's message may quote a header that holds a key.
        problem = "An OTEL_ variable has a value that OpenTelemetry cannot use."
    log.warning("tracing is off", extra={"problem": problem})
    return Tracing()


def _exporters() -> list[str]:
    """The names under which the chosen exporters register themselves."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    chosen = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "none")
    protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
    otlp = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc", "http/json": "otlp_json_http"}
    names = (name.strip().lower() for name in chosen.split(","))
    return [otlp.get(protocol, protocol) if name == "otlp" else name for name in names if name not in ("", "none")]


def _otlp_setting(name: str) -> str:
    value = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return value.strip()
