"""Providers that do not speak OpenAI's protocol. LiteLLM translates, and is imported when a request first needs it."""
