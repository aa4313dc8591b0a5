"""The summary and the profile. A model writes the notes, and code checks, merges and ranks them."""
