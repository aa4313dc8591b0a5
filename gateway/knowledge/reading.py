"""What all readers share. A part that cannot be read costs only that part, and whatever is left out is named."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from gateway.core.errors import OperatorError

_MOST_NAMED, _MOST_PLACES = 20, 10
_LONGEST_QUOTE = 40


class Unreadable(OperatorError):
    """Gives the cause and the remedy, to follow the file's name."""


@dataclass(slots=True)
class Reading:
    """The reading of one file."""

    room: int
    """How many more characters the file may unpack to."""
    left_out: list[str] = field(default_factory=list)
    """Each is a thing and its place, such as "hidden slide 3"."""
    doubts: list[str] = field(default_factory=list)
    """Each follows the file's name, and says how something unclear was read."""
    is_damaged: bool = False

    def require(self, characters: int) -> None:
        if characters > self.room:
            raise Unreadable("unpacks to more text than the size limit. Split it, or raise --max-size")

    def spend(self, characters: int) -> None:
        self.require(characters)
        self.room -= characters

    @contextmanager
    def part(self, place: str) -> Iterator[None]:
        """If the block fails, `place` is left out and the reading goes on."""
        try:
            yield
        except Unreadable:
            raise
        except Exception:  # Damage shows up as any of the errors of zipfile, zlib, lxml and the other libraries.
            self.lose(place)

    def lose(self, place: str) -> None:
        self.left_out.append(f"{place}, which cannot be read")
        self.is_damaged = True

    def warning(self) -> str:
        """To follow the file's name. It is empty if the whole file was read without a doubt."""
        missing = [f"was read without {_listed(self.left_out, '; ')}"] if self.left_out else []
        return _listed([*missing, *self.doubts], ". It ")


def quoted(text: str) -> str:
    """The first words of a text, by which its author can find the place."""
    words = " ".join(text.split())
    return f'"{words[:_LONGEST_QUOTE]}{"…" * (len(words) > _LONGEST_QUOTE)}"'


def few(places: Sequence[object]) -> str:
    """The first of some pages, rows or columns."""
    return ", ".join(map(str, places[:_MOST_PLACES])) + ", …" * (len(places) > _MOST_PLACES)


def _listed(items: list[str], separator: str) -> str:
    items = list(dict.fromkeys(items))
    more = f" (and {len(items) - _MOST_NAMED:,} more)" if len(items) > _MOST_NAMED else ""
    return separator.join(items[:_MOST_NAMED]) + more
