"""The operator's HTTP API. Every route of it needs the admin token."""
