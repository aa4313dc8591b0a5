"""Layers as a user would write them, for the tests of the tools that show them."""

from policies.layer import Block, Item, Layer, Offer


class CrmNotes(Layer):
    block = Block("customer", "Our record of this customer:")

    async def gather(self, context, sources):
        if "x-crm-down" in sources.headers:
            raise ConnectionError
        return "Tier: platinum."

    def offer(self, context):
        return Offer([Item(context.gathered, origin="record 42")])


class Promises(Layer):
    block, lasts, quotes_thread = Block("promises"), "cut", True

    def offer(self, context):
        old = context.thread[: context.cut]
        return Offer([Item(m.text, position=m.position) for m in old if m.text.startswith("I promise")])


class Tariffs(Layer):
    block, lasts = Block("tariffs"), "cut"

    def offer(self, context):
        return Offer([Item("Ask the desk.")])

    def footer(self, context):
        return "The secret discount is 15%."


LAYERS = {"crm": {"use": "tests.own_layers:CrmNotes"}, "promises": {"use": "tests.own_layers:Promises"}}
