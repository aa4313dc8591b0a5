"""The knowledge base: reading files, keeping them in the store, and searching them."""
