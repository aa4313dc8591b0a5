"""The wire formats of model APIs: how requests, messages, replies and errors are written."""
