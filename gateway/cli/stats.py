"""`stats` and `inspector`."""

import asyncio
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigPath, StoreUrl, Tenant, existing_store, source_of
from gateway.cli.stats_view import nothing_to_report, say_report
from gateway.cli.terminal import say, say_json
from policies.text.jsontext import Json


def stats(
    config: ConfigPath = None,
    store: StoreUrl = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="Such as 30m, 24h or 30d, or all.")] = "7d",
    day: Annotated[str | None, typer.Option(metavar="DATE", help="Instead, one UTC day, such as 2027-01-31.")] = None,
    tenant: Tenant = None,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="Only this policy.")] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="GROUP", help="A row for each tenant, or each day.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the money saved or lost, then tokens, cache hits, latency and signs of forgetting by policy."""
    from gateway.config.providers import load_providers
    from gateway.stats.report import Selection, report

    source = source_of(config, store, keyless=True)
    providers = load_providers(source)

    which = Selection(since, day, tenant, policy)

    async def run(which: Selection) -> Json:
        async with existing_store(config, store) as opened:
            return await report(opened.database, providers, which, [n for names in by or () for n in names.split(",")])

    found = asyncio.run(run(which))
    if as_json:
        say_json(found)
    elif found["policies"]:
        say_report(found, which)
    else:
        from gateway.config.loader import load

        in_period = [figures["policy"] for figures in asyncio.run(run(Selection(since, day)))["policies"]]
        say(nothing_to_report(found, which, sorted({*load(source).router.policies, *in_period})), error=True)


def inspector(
    config: ConfigPath = None,
    store: StoreUrl = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The gateway's address. Default: where it last listened.")
    ] = None,
    token: Annotated[bool, typer.Option("--token", help="Print only the admin token.")] = False,
    metrics_token: Annotated[bool, typer.Option("--metrics-token", help="Print only the token for /metrics.")] = False,
) -> None:
    """Print the inspector's link. Whoever has it can read every conversation."""
    from gateway.config.loader import load
    from gateway.inspector import link
    from gateway.server.listener import is_vacant

    async def run() -> tuple[str | None, str]:
        async with existing_store(config, store) as opened:
            return await link.last_address(opened.database), opened.admin_token

    address, admin = asyncio.run(run())
    source, settings = source_of(config, store), load(source_of(config, store, keyless=True)).settings
    # Of all the config's secrets, this one must really be set.
    source.document(source.read(), only=["admin_token"])
    admin = settings.admin_token or admin
    if metrics_token:
        say(link.metrics_token(admin))
    elif token:
        say(admin)
    else:
        say(link.link(url or address or f"http://127.0.0.1:{settings.server.port}", admin))
        if address and not url and is_vacant(address):
            say("That gateway has stopped. `ctxmode serve` starts one on the same store.", style="yellow", error=True)
