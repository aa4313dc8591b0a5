"""Wraps a user's layer, so that a fault in it costs only that layer and never the reply."""

import logging
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from policies.candidates import Item, Offer, Step
from policies.layers.base import Context, Layer, Shares, Sources
from policies.layers.plan_input import PlanInput
from policies.text.reasons import Explanation, because
from policies.thread.adaptation import Shown
from policies.thread.messages import Message

log = logging.getLogger("gateway.layers")
T = TypeVar("T")

_MOST_ITEMS = 10_000
_DECLARED = ("block", "lasts", "appends", "is_fixed", "quotes_thread", "sentences", "recent_steps")


class _NotAnOffer(TypeError):
    pass


def failure(error: Exception) -> Explanation:
    """The error's own words may hold a key or a customer's data, so only its kind is given."""
    if isinstance(error, _NotAnOffer):
        return because("layer.not_an_offer")
    return because("layer.raised", type(error).__name__)


def log_failure(layer: Layer[Any], why: Explanation, error: Exception | None) -> None:
    log.warning("a layer was left out", extra={"layer": layer.name, "problem": str(why)}, exc_info=error)


class Guarded(Layer[Any]):
    def __init__(self, inner: Layer[Any]) -> None:
        super().__init__(inner.name, inner.settings)
        self.inner = inner
        vars(self).update({name: getattr(inner, name) for name in _DECLARED})

    async def gather(self, context: Context, sources: Sources) -> Any:
        return await self.inner.gather(context, sources)

    def offer(self, context: Context) -> Offer:
        try:
            if not isinstance(offer := self.inner.offer(context), Offer):
                raise _NotAnOffer(f"expected an Offer, and got {type(offer).__name__}")
            items = _checked(offer.items, len(context.thread))
            extras = [item for item in _checked(offer.extras, len(context.thread)) if isinstance(item, Item)]
            return replace(offer, items=items, extras=extras, note=str(offer.note), min_tokens=int(offer.min_tokens))
        except Exception as error:
            log_failure(self, failure(error), error)
            return Offer(note=failure(error), has_failed=True)

    def cap(self, free: int) -> int:
        return self._or(free, lambda: int(self.inner.cap(free)))

    def room(self, request: PlanInput, shares: Shares) -> int:
        return self._or(shares.assured, lambda: min(int(self.inner.room(request, shares)), shares.free))

    def footer(self, context: Context) -> str:
        return self._or("", lambda: "" + self.inner.footer(context))

    def progress(self, request: PlanInput, cut: int) -> int:
        return self._or(0, lambda: int(self.inner.progress(request, cut)))

    def form(self, context: Context, message: Message, form: Shown, limit: int | None) -> Shown:
        def recounted() -> Shown:
            made = self.inner.form(context, message, form, limit)
            return form if made is form else Shown.counted(made.content, context.count, str(made.reason))

        return self._or(form, recounted)

    def _or(self, default: T, call: Callable[[], T]) -> T:
        try:
            return call()
        except Exception:
            log.warning("a layer's method failed, so its default was used", extra={"layer": self.name}, exc_info=True)
            return default


def _checked(candidates: Iterable[Item | Step], length: int) -> list[Item | Step]:
    """Raises an error for a field of the wrong type. The packer counts each text itself."""
    checked: list[Item | Step] = []
    for number, candidate in enumerate(islice(candidates, _MOST_ITEMS), 1):
        if not isinstance(candidate, Item | Step):
            raise _NotAnOffer(f"expected an Item or a Step, and got {type(candidate).__name__}")
        fields = asdict(candidate)
        made = msgspec.convert(fields, Step) if isinstance(candidate, Step) else msgspec.convert(fields, Item)
        positions = (made.position, *made.along) if isinstance(made, Step) else (made.position,)
        if any(position is not None and not 0 <= position < length for position in positions):
            raise IndexError("no message has this position")
        if isinstance(made, Item) and made.position is None:
            # The text of an item that does not fit is not stored, so the snapshot needs another name for it.
            made = replace(made, origin=made.origin or made.key or f"#{number}")
        checked.append(made if isinstance(made, Step) else replace(made, tokens=0))
    return checked
