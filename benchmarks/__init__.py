"""Speed, memory and cost, each measured against a baseline in the same run."""
