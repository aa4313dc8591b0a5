"""The policy's instructions and the application's pins. They are labelled as in force, and are never cut."""

from policies.candidates import Item, Offer
from policies.layers.base import Context, Layer
from policies.schema import policy
from policies.text.blocks import Block

_IN_FORCE = "Still in force:"


class Instructions(Layer[policy.Instructions]):
    block, is_fixed = Block("standing_instructions", _IN_FORCE), True

    def offer(self, context: Context) -> Offer:
        return Offer([Item(self.settings.text.strip())])


class Reminder(Layer[policy.Instructions]):
    block, lasts, is_fixed = Block("reminder", _IN_FORCE), "turn", True

    def offer(self, context: Context) -> Offer:
        return Offer([Item(self.settings.text.strip())] if self.settings.repeat else ())


class Pins(Layer[None]):
    block, is_fixed = Instructions.block, True

    def offer(self, context: Context) -> Offer:
        return Offer([Item(f"- {pin.text}", origin=pin.id) for pin in context.request.pins])
