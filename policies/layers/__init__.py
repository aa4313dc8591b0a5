"""The layers, and what a layer of a user's own needs: `Layer` in `base`, and `Item` and `Offer` in `candidates`."""
