"""The models that may help a search: an embedder, a reranker and a query rewriter, remote or local."""
