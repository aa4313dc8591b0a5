"""Keeps, indexes, searches and removes what a user's chats give to their other chats."""
