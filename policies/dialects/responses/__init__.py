"""OpenAI's Responses API: `POST /v1/responses`. Each item of its input and output is one message of the thread."""
