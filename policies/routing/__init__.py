"""Chooses the policy for a request."""
