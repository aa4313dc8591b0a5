# The newest messages, and a structured record of the rest.
extends: window
summary: {}
