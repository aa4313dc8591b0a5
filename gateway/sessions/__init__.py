"""Reads a request, and works out which session and thread it belongs to."""
