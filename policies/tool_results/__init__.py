"""Smaller forms of a tool result: by rule on arrival, by kind when it cannot fit, and a stub when it is old."""
