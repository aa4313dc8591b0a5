"""Settings of the layers that search: `retrieval`, `knowledge` and `past_chats`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from policies.schema.values import Auto, LayerSettings, Seconds, Settings, Share, Switch, Texts, Tokens


class SearchModel(Settings):
    model: str | None = None
    """A model at an endpoint, named as in `models` or as `upstream` knows it. Left out: `local` is used."""
    local: str = ""
    extra: dict[str, Any] = Field(default_factory=dict)
    """Further fields for the endpoint's requests. A null removes a field."""
    timeout: Seconds = 2
    """How long a request waits for it before going on without."""

    @model_validator(mode="after")
    def _in_one_place(self) -> Self:
        if self.model and "local" in self.model_fields_set:
            raise ValueError("give `model` for an endpoint or `local` for this machine, not both")
        return self


class EmbeddingSettings(SearchModel):
    local: str = Field(default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """An ONNX model to run in the gateway: its name on Hugging Face, or a folder. Needs the `local` extra."""
    extra: dict[str, Any] = Field(default_factory=dict)
    """Further fields for the endpoint's requests, such as `dimensions: 512`. A null removes a field."""
    min_similarity: float = Field(default=0.3, ge=0, lt=1)
    """Unless some passage is this close to the question, by cosine, meaning adds nothing to the words."""
    query_prefix: str = ""
    """Put before each question, for models that expect it, such as `"query: "` for E5."""
    passage_prefix: str = ""
    """Put before each passage."""
    batch: int = Field(default=32, gt=0)
    """The most passages in one call."""
    version: str = ""
    """Change this to embed everything again, when another model has taken the same name."""


class RerankSettings(SearchModel):
    local: str = Field(default="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1", min_length=1)
    """An ONNX cross-encoder to run in the gateway: its name on Hugging Face, or a folder. Needs the `local` extra."""
    timeout: Seconds = 3
    """How long a request waits for it before going on without."""
    candidates: int = Field(default=50, gt=1, le=500)
    """How many of the best passages it reads."""
    keep: int = Field(default=8, gt=0)
    """The most of them that are sent."""
    min_score: float | None = None
    """Passages that it scores lower are not sent."""


class RewriteSettings(Settings):
    model: str | None = None
    """The chat model that writes the query. Left out: the request's own."""
    when: Literal["follow_ups", "later_turns", "always"] = "later_turns"
    """For turns that plainly point back, for every turn but the first, or for the first too."""
    prompt: str | None = None
    """What the model is told about its task."""
    extra: dict[str, Any] = Field(default_factory=dict)
    """Further fields for that model's requests, such as `enable_thinking: false`. A null removes a field."""
    timeout: Seconds = 3
    """How long a request waits for it before going on with the user's own words."""


class Search(LayerSettings):
    passages: int | None = Field(default=None, gt=0)
    """The most passages that are added to one turn."""
    rewrite: Switch[RewriteSettings] = None
    """Have a model turn the newest message into a query that stands on its own."""
    embeddings: Switch[EmbeddingSettings] = None
    """Search by meaning as well as by words. This is what works across languages."""
    rerank: Switch[RerankSettings] = None
    """Have a model put the best candidates in order, and send only the first few."""

    def shape(self) -> str:
        """What a search finds is sent for one turn, so only the room that it claims shapes a cut."""
        return f"{self.share} {self.is_auto('share')}"

    @property
    def uses_models(self) -> bool:
        return bool(self.rewrite or self.embeddings or self.rerank)

    def most_passages(self, *, reranked: bool) -> int | None:
        kept = self.rerank.keep if self.rerank and reranked else None
        return min(filter(None, (self.passages, kept)), default=None)


class RetrievalSettings(Search):
    share: Auto[Share] = 0.6
    priority: int = 20
    max_tokens: Auto[Tokens | None] = None
    """The most for one turn. With `auto`, it grows with the budget, and one long message may pass it."""
    turns_in_budget: int = Field(default=0, ge=0)
    """Recall only while the budget would hold this many of the thread's average turns, or for a repeated question."""


class KnowledgeSettings(Search):
    share: Auto[Share] = 0.4
    priority: int = 30
    max_tokens: Auto[Tokens] = 3000
    """The most that it adds, whatever the share. With `auto`, a whole collection may take more than passages may."""
    collections: Texts = Field(min_length=1)
    """The collections to search, as named in `ctxmode kb add`."""
    whole: bool = True
    """Send a collection that fits the share whole, in the cached prefix, unless `passages` is set."""
    no_match: Auto[str] = "No passage in the documents matches this question."
    """What the model is told when nothing matches by meaning, or, if you write it, at all. Empty: nothing."""


class PastChatsSettings(Search):
    share: Auto[Share] = 0.4
    priority: int = 25
    max_tokens: Tokens = 3500
    """The most for the user's words in the cached prefix, and again for the passages of one turn."""
    scope: str = "x-user-id"
    """The request header whose value says whose chats they are, within a tenant."""
