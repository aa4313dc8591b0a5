"""Turns a thread and a policy into a plan: the budget, the cut, and the messages to send."""
