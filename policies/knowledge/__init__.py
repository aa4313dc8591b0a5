"""The operator's documents: how they are split, searched, and fitted into a request."""
