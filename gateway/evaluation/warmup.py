"""Does before a plan what a server does in the background: loads the local search models, and embeds the history."""

from contextlib import suppress

from gateway.pipeline.attempt import Attempt
from gateway.retrieval.history import HistorySearch
from gateway.search_models.client import Account, Models
from gateway.search_models.local import Unavailable
from gateway.store.store import Store
from gateway.store.writer import Write


class Warmup:
    def __init__(self, spare: Store, models: Models, *, call_models: bool) -> None:
        """`spare` takes the vectors, so that each message is embedded once for all policies."""
        self._spare, self._models, self._call_models = spare, models, call_models
        self._epochs: dict[str, str] = {}

    async def ready(self, attempt: Attempt) -> bool:
        """Whether the policy has models that the attempt may have gone without."""
        policy, request, conversation = attempt.policy, attempt.request, attempt.conversation
        layers = [layer for layer in (policy.retrieval, policy.knowledge, policy.past_chats) if layer]
        options = [option for layer in layers for option in (layer.embeddings, layer.rerank) if option]
        for option in options:
            # The plan's notes say why a model could not be used.
            with suppress(Unavailable):
                await self._models.prepare(request.config, option)
        settings = policy.retrieval.embeddings if policy.retrieval and attempt.plan.checkpoint else None
        if settings and (self._call_models or not settings.model):
            key, held = request.identity.key, conversation.session.cached.search
            if key not in self._epochs and (state := await self._spare.write(Write(request.identity, "", request.at))):
                self._epochs[key] = state.epoch
            account = Account(request.config, attempt.route.policy, request.requester(policy))
            history, size = conversation.thread[: conversation.thread[-1].turn_start], -1
            while size < (size := held.size):
                await HistorySearch(self._spare.database, self._models).embed(
                    account, settings, key, self._epochs[key], held, history
                )
        return any(not option.model for option in options)
