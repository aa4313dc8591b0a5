"""The HTTP endpoints that clients call, and the checks on who may call them."""
