"""All that a layer of your own needs to import."""

from policies.candidates import Item, Offer, Step
from policies.layers.base import Context, Layer, Sources
from policies.text.blocks import Block

__all__ = ["Block", "Context", "Item", "Layer", "Offer", "Sources", "Step"]
