"""Runs the searches that a plan needs, of the thread's history and of the knowledge base."""
