"""What a worker holds of a session's searches. It lives in the session's memory, and goes when that does."""

from dataclasses import dataclass, field

from msgspec import Struct

from gateway.store.rows import Row
from policies.knowledge.search import DocumentSearch
from policies.retrieval.index import Recall
from policies.text.bm25 import Singles
from policies.text.reasons import Explanation

_BYTES_AN_ARRAY = 200


class CachedSearch(Struct, frozen=True):
    result: Recall | DocumentSearch | None
    """None if the search failed altogether."""
    notes: tuple[Explanation, ...]
    at: float = 0
    """When the request that it was made for arrived."""
    stored: bool = False


@dataclass(slots=True, eq=False)
class SearchCache:
    vectors: dict[str, dict[str, Singles]] = field(default_factory=dict)
    """By embedding space and message id, a row for each of the message's passages."""
    turns: dict[tuple[str, str], CachedSearch] = field(default_factory=dict)
    """What the latest turns found, by the id of their question and the settings of the search."""
    calls: list[Row] = field(default_factory=list)
    """For `model_calls`, until a turn is stored."""
    nearly_cut: bool = False
    """The history is long enough to be worth embedding."""
    problem: str = ""
    not_before: float = 0
    """Why embedding it last failed, and when to try again."""

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(rows.nbytes + _BYTES_AN_ARRAY for space in self.vectors.values() for rows in space.values())
