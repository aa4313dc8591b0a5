# The newest messages, and the old ones that the new turn is about.
extends: window
retrieval: {}
