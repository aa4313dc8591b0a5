"""`ctxmode tune`: finds the cheapest settings that remember enough, by replay. It calls no model."""
