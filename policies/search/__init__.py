"""Lexical search in any language, with no model to download."""
