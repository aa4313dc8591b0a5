"""The operator's HTTP API: data, documents, explanations and metrics."""
