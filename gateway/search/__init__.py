"""The searches that a plan needs, with the models that may help them: embedder, reranker and query rewriter."""
