"""How the record of a conversation is made: lifted by rule, written by a model, merged and ranked by code."""
