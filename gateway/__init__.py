"""Does the I/O around the decisions that `policies` makes. The glossary is in that package."""
