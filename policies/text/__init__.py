"""Text in any language: counting it, splitting it, comparing it and searching it."""
