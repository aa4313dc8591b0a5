"""Whose conversation a request belongs to, what it has said so far, and the work that is done for it between turns."""
