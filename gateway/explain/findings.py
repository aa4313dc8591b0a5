"""What `why` says: sentences that are ready to show, each with what it refers to, so that a page can link to it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from policies.text.english import ENGLISH
from policies.text.jsontext import Json
from policies.text.reasons import Explanation, Reason, because

Kind = Literal["said", "seen", "left", "verdict", "cause", "fix", "note"]


class Finding(Struct, frozen=True):
    kind: Kind
    code: str
    """For programs: a layer, a role, a cause or a setting."""
    text: Explanation
    """A reason until the report is finished, and then its words."""
    snapshot: str | None = None
    position: int | None = None
    """Of a message in that snapshot's thread, from 0. Sentences count from 1."""
    session: str | None = None
    """The key of another session that it is about."""
    setting: Json | None = None
    """For a fix: what to add to the policy."""
    pieces: Sequence[str] = ()
    """The words again, for a page: prose and code by turns."""


def places(layers: Sequence[str]) -> Reason:
    """The layers that a text came through, by name."""
    first = worded("place", layers[0], because("place.layer", layers[0]))
    return because("and", first, places(layers[1:])) if len(layers) > 1 else first


def worded(family: str, layer: str, otherwise: Reason) -> Reason:
    """A built-in layer may have a sentence of its own."""
    code = f"{family}.{layer}"
    return because(code) if code in ENGLISH and code != otherwise.code else otherwise


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
