"""Why a text did or did not reach the model, and what another policy would do. Nothing here changes the store."""
