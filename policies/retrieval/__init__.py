"""Ranks a thread's earlier messages for the newest turn."""
