# The newest messages, the user's earlier ones, and ways to reach the rest. The default for chats.
extends: summary
summary: {method: auto}
retrieval: {}
tool_results: {}
working_state: {}
actions: {}
recall_tool: {models: capable}
