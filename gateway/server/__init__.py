"""Puts the app together and runs it, in one process or several."""
