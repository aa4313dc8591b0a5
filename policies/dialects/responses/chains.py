"""How a Responses request refers to what the provider has stored."""

from typing import Literal

from policies.dialects.base import Reference
from policies.dialects.fields import string
from policies.dialects.responses.items import INSTRUCTIONS, RESOLVED
from policies.text.jsontext import Json

NOT_FOUND = 400, "previous_response_not_found", "previous_response_id"
RESENDS = False


def previous(body: Json) -> str:
    return str(body.get("previous_response_id") or "")


def may_be_continued(body: Json) -> bool:
    return body.get("store") is not False


def out_of_sight(body: Json) -> Literal["", "conversation", "background"]:
    if body.get("conversation"):
        return "conversation"
    return "background" if body.get("background") and not body.get("stream") else ""


def handed_down(body: Json, system: list[Json]) -> tuple[list[Json], Json]:
    """The system messages in `input` stay in the chain. `instructions` and tools do not."""
    return [item for item in system if item.get("type") != INSTRUCTIONS], {}


def references(raws: list[Json]) -> dict[int, Reference]:
    return {
        n: Reference(id, is_bare)
        for n, raw in enumerate(raws)
        if "role" not in raw
        and (
            (is_bare := (kind := raw.get("type")) in (None, "item_reference"))
            or (kind == "reasoning" and not raw.get("encrypted_content"))
        )
        and (id := id_of(raw))
    }


def id_of(raw: Json) -> str:
    return string(raw.get("id"))


def resolved(reference: Json, raw: Json) -> Json:
    return reference | {RESOLVED: raw.get(RESOLVED, raw)}
