# Window, summary and retrieval together. The default for chats.
extends: window
summary: {}
retrieval: {}
tool_results: {}
