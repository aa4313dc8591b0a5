"""How a Messages request continues a thread, which the gateway holds in the provider's place."""

from typing import Literal

from policies.dialects.base import Reference
from policies.dialects.fields import within
from policies.text.jsontext import Json

NOT_FOUND = 404, "thread_not_found", "thread"
RESENDS = True


def previous(body: Json) -> str:
    return str(within(body, "thread", "previous_message_id") or "")


def may_be_continued(body: Json) -> bool:
    return bool(body.get("thread"))


def out_of_sight(body: Json) -> Literal[""]:
    return ""


def handed_down(body: Json, system: list[Json]) -> tuple[list[Json], Json]:
    shape = within(body, "output_config", "format")
    fields = {"tools": body.get("tools"), "output_config": shape and {"format": shape}}
    return system[:1], {name: value for name, value in fields.items() if value}


def references(raws: list[Json]) -> dict[int, Reference]:
    return {}


def id_of(raw: Json) -> str:
    return ""


def resolved(reference: Json, raw: Json) -> Json:
    return raw
