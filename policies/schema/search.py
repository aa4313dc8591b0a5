"""Settings of the layers that search: `retrieval` and `knowledge`."""

from pydantic import Field

from policies.schema.values import Layer, Share, Texts, Tokens


class Search(Layer):
    max_tokens: Tokens = 3000
    """The most that is added to one turn, whatever the share. It is paid for in full each time."""
    passages: int | None = Field(default=None, gt=0)
    """The most passages that are added to one turn."""


class RetrievalSettings(Search):
    share: Share = 0.6
    priority: int = 20
    max_tokens: Tokens = 3000
    """The most that is added, for an outright question about the past. Other turns get a part of it, or none."""


class KnowledgeSettings(Search):
    share: Share = 0.4
    priority: int = 30
    collections: Texts = Field(min_length=1)
    """The collections to search, as named in `ctxmode kb add`."""
    no_match: str = "No passage in the documents matches this question."
    """What the model is told when a question matches nothing. Empty: nothing."""
