"""A conversation as a chain of messages: its turns and steps, how a request joins it, and where it was cut."""
