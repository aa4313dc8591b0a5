"""`memories`."""

import asyncio
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigPath, StoreUrl, Tenant, existing_store
from gateway.cli.terminal import one_line, say, say_json, say_table
from gateway.core.errors import OperatorError


def memories(
    user: Annotated[str, typer.Option(metavar="ID", help="The user's X-User-Id.")],
    query: Annotated[str, typer.Argument(help="Words to look for. Default: the newest.")] = "",
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Remove this one for good.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=500, help="How many to list.")] = 50,
    scope: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Also those that they share under this header.")
    ] = None,
    tenant: Tenant = None,
    config: ConfigPath = None,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """List what a user's later chats may be told of them, or remove one such memory."""
    from gateway.cli.trials import headers_in
    from gateway.core.session_ids import scope_of
    from gateway.data.scope import find_user
    from gateway.memory.listing import memories_of

    async def run() -> None:
        async with existing_store(config, store) as opened:
            who, headers = await find_user(opened.database, tenant, user), headers_in(scope, "--scope")
            theirs = await memories_of(opened, who, [scope_of(name, who, headers) for name in headers])
            if remove is not None:
                if not await theirs.remove(remove):
                    raise OperatorError("That user has no memory with that id.")
                say_json({"id": remove, "deleted": True}) if as_json else say("Removed.")
            elif (rows := await theirs.listed(query.strip(), limit)) and not as_json:
                shown = [(r.id, r.date[:10], one_line(r.chat or "-", 40), r.kind, one_line(r.text, 200)) for r in rows]
                say_table(("id", "date", "chat", "kind", "text"), shown)
            else:
                say_json({"data": rows}) if as_json else say("Nothing matches." if query else _NONE)

    asyncio.run(run())


_NONE = "Nothing is remembered of that user. A policy remembers with `past_chats: {}` or `profile: {}`."
