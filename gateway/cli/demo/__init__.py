"""The real gateway in front of a stand-in model, so that a newcomer can see it work without a key."""
