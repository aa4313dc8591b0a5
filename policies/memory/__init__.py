"""What a user's other chats hold, and how it is searched."""
