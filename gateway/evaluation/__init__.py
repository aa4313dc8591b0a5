"""Replay and evaluation: the gateway's own planner, on sessions that are held in memory and then forgotten."""
