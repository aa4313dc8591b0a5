"""Reads config files, and the environment variables that they name."""
