# The newest messages, the user's earlier ones, and notes on the rest.
extends: window
transcript: {}
summary: {}
