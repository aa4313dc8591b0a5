"""Lexical search in English and Chinese, with no model to download."""
