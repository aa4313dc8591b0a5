# Window, transcript, summary and retrieval together. The default for chats.
extends: summary
retrieval: {}
tool_results: {}
working_state: {}
