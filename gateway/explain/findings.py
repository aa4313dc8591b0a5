"""What `why` says: sentences that are ready to show, each with what it refers to, so that a page can link to it."""

from typing import Literal

from msgspec import Struct

from policies.text.jsontext import Json

Kind = Literal["said", "seen", "left", "verdict", "cause", "fix", "note"]

_PHRASES = {
    "system": "the system prompt",
    "tools": "the tool definitions",
    "window": "the window",
    "transcript": "the transcript",
    "summary": "the summary",
    "profile": "the profile",
    "pins": "a pin",
    "instructions": "the policy's instructions",
    "references": "the references kept from dropped steps",
    "documents": "the documents",
}


class Finding(Struct, frozen=True):
    kind: Kind
    code: str
    """For programs: a layer, a role, a cause or a setting."""
    text: str
    snapshot: str | None = None
    position: int | None = None
    """Of a message in that snapshot's thread, from 0. Sentences count from 1."""
    session: str | None = None
    """The key of another session that it is about."""
    setting: Json | None = None
    """For a fix: what to add to the policy."""


def layers_in_words(layers: tuple[str, ...] | list[str]) -> str:
    return " and ".join(_PHRASES.get(name, name) for name in layers)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
