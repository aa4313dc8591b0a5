"""`why`."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigPath, SessionId, StoreUrl, Tenant, UserId, existing_store, source_of
from gateway.cli.snapshot_view import session_name
from gateway.cli.terminal import say, say_json, when
from gateway.config.loader import load
from gateway.explain.findings import Finding
from policies.text.jsontext import Json

_LABELS = {"verdict": "now"}
_STYLES = {"verdict": "bold", "cause": "yellow", "fix": "green", "note": "dim"}


def why(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What the model should have known, such as A2001.")],
    config: ConfigPath = None,
    store: StoreUrl = None,
    session: SessionId = None,
    user: UserId = None,
    tenant: Tenant = None,
    snapshot: Annotated[str | None, typer.Option(metavar="ID", help="Explain this request, not the last.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=1000, metavar="N", help="How many sessions.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Say where a text was said, when the model saw it, why it left, and which setting would have kept it."""
    from gateway.core.bundled import load_counter
    from gateway.explain.why import Why
    from gateway.snapshots.queries import SessionFilter

    async def run() -> Json:
        async with existing_store(config, store) as opened:
            asked = Why(opened, load(source_of(config, store, keyless=True)), load_counter())
            return await asked.explain(text, SessionFilter(session, tenant, user), snapshot, limit)

    report = asyncio.run(run())
    if as_json:
        return say_json(report)
    # The answer for the named session or request must come before the sessions that have the text.
    is_answer = any(finding.code in ("not_here", "side_request") for finding in report["findings"])
    opening = report["findings"] if is_answer else []
    _say_overall(opening)
    for found in report["sessions"]:
        owner = f"user {found['user_id'] or '(none)'}, tenant {found['tenant']}, key {found['key']}"
        say(f"Session {session_name(found)}  ({owner}, last active {when(found['updated_at'])})", style="bold")
        _say_findings(found["findings"])
        say()
    return _say_overall([] if opening else report["findings"])


def _say_overall(findings: Sequence[Finding]) -> None:
    for finding in findings:
        say(finding.text, style=_STYLES.get(finding.kind, "") if finding.kind != "note" else "")


def _say_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        link = f"  [{finding.snapshot}]" if finding.snapshot and finding.kind not in ("fix", "note") else ""
        say(f"  {_LABELS.get(finding.kind, finding.kind):6}{finding.text}{link}", style=_STYLES.get(finding.kind, ""))
