"""Compares the answers that a model gives under two policies. The first is the baseline, the second the candidate."""
