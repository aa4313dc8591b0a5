"""What every other package uses: errors, identities, request bodies, background tasks and logs."""
