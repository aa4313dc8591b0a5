"""`/healthz` says that the process serves; `/readyz` says which requests it can serve."""

from starlette.requests import Request
from starlette.responses import Response

from gateway.core.api_errors import json_response
from gateway.pipeline.runtime import Runtime


async def healthz(request: Request) -> Response:
    return json_response({"status": "ok"})


async def readyz(request: Request) -> Response:
    """It needs no key, so it names the kind of fault and leaves the particulars to the log."""
    runtime: Runtime = request.state.runtime
    await runtime.store.check()
    faults = runtime.store.faults
    report = {
        "status": "degraded" if faults else "ok",
        "store": "unreachable" if "read" in faults else "not writable" if faults else "ok",
        "requests_with_their_own_history": "served",
        "requests_that_need_stored_history": "refused" if faults else "served",
        "config": runtime.config.current.version,
        "config_file": "broken; the last good one is in force" if runtime.config.error else "ok",
    }
    return json_response(report, 503 if faults else 200)
