"""Figures by policy, tenant and day, for `ctxmode stats`, the inspector and `/metrics`.

Snapshots are counted once, into tallies in the store. A tally holds numbers and the names of a tenant, a policy
and a model: no text, and nothing that names a session or a user.
"""
