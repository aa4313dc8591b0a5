"""What `preview`, `replay`, `eval` and `tune` share: their options, and the config and caller that those describe."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer
from msgspec.structs import replace

from gateway.cli.options import source_of
from gateway.cli.terminal import progress_bar
from gateway.config.loader import Config, load
from gateway.config.validation import unknown
from gateway.core.errors import OperatorError

if TYPE_CHECKING:
    from gateway.evaluation.chats import Caller

T = TypeVar("T")

Policies = Annotated[
    list[str] | None,
    typer.Option("--policy", "-p", metavar="NAME", help="Repeat it, or use commas. Default: as the config routes."),
]
Budget = Annotated[str | None, typer.Option(metavar="TOKENS", help="Instead of each policy's own, such as 4k.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="The model that the client asks for.")]
Headers = Annotated[
    list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A request header, for routes.")
]
Api = Annotated[
    Literal["chat", "responses", "messages"] | None, typer.Option(help="The API in which a file's requests are made.")
]
CallModels = Annotated[
    bool, typer.Option("--call-models", help="Let the summariser and the search models run. They cost money.")
]
ApiKey = Annotated[
    str | None, typer.Option(metavar="KEY", envvar="CTXMODE_API_KEY", help="For the upstream, if the config has none.")
]


def trial_config(path: Path | None, store: str | None, budget: str | None, *, with_keys: bool = False) -> Config:
    return load(replace(source_of(path, store, keyless=not with_keys), budget=budget))


def chosen_policies(written: Sequence[str] | None, config: Config) -> list[str | None]:
    """None stands for whatever the routes choose."""
    return [*dict.fromkeys(named_policies(written, config))] or [None]


def named_policies(written: Sequence[str] | None, config: Config) -> list[str]:
    known = config.router.policies
    names = [n.strip() for value in written or () for n in ([value] if value in known else value.split(","))]
    for name in names:
        if name not in known:
            raise OperatorError(f"--policy: {unknown('policy', name, known)}")
    return names


def percentage(option: str, written: str | None) -> float:
    """0.9 is refused: taken for 0.9%, it would make a check that never fails."""
    try:
        floor = float((written or "0").removesuffix("%"))
    except ValueError:
        floor = -1
    if not 0 <= floor <= 100 or (0 < floor <= 1 and "%" not in str(written)):
        raise OperatorError(f"{option} is a percentage, such as 90.")
    return floor


def check_traffic(file: Path | None, session: str | None, user: str | None, model: str | None) -> None:
    if file and (session or user):
        raise OperatorError("Give a file, or choose recorded sessions with --session or --user, but not both.")
    if model and not file:
        raise OperatorError("--model is for a file. To try recorded sessions on another, set a policy's request.model.")


def reads_documents(config: Config, policies: Sequence[str | None]) -> bool:
    router = config.router
    routed = [router.default, *(rule.use for rule in router.rules)]
    return any(router.policies[name].knowledge for policy in policies for name in ([policy] if policy else routed))


def caller_of(
    config: Config,
    headers: Sequence[str] | None,
    tenant: str | None,
    model: str | None,
    key: str | None = None,
    api: str | None = None,
) -> "Caller":
    from gateway.evaluation.chats import Caller
    from policies.dialects.known import DIALECTS

    sent = ({"x-api-key": key} if api == "messages" else {"authorization": f"Bearer {key}"}) if key else {}
    sent |= headers_in(headers)
    tenant = tenant or next(iter(config.settings.keys), "local")
    return Caller(config, sent, tenant, model, time.time(), DIALECTS[api or "chat"])


def headers_in(given: Sequence[str] | None, option: str = "--header") -> dict[str, str]:
    from gateway.sessions.request import as_received

    pairs = [header.partition(":") for header in given or ()]
    if not all(colon and name.strip() and f"{name}{value}".isprintable() for name, colon, value in pairs):
        raise OperatorError(f"{option} is written as 'NAME: VALUE'.")
    return as_received({name.strip().lower(): value.strip() for name, _, value in pairs})


def with_progress(items: Sequence[T]) -> Iterator[T]:
    with progress_bar("Conversations") as progress:
        for done, item in enumerate(items):
            progress(done, len(items))
            yield item


def shown_percent(value: float | None) -> "Figure | None":
    return None if value is None else Figure(value, f"{value:.1f}%")


class Figure(float):
    """A number that a table aligns as one, and prints as `text`."""

    text: str

    def __new__(cls, value: float, text: str) -> "Figure":
        figure = super().__new__(cls, value)
        figure.text = text
        return figure

    def __format__(self, spec: str) -> str:
        return self.text
