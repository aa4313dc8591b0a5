# The newest messages, the user's earlier ones, and a model's notes on the rest.
extends: window
transcript: {}
summary: {method: model}
