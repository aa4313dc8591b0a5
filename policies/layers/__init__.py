"""One file a layer, named as its YAML key. A layer offers items; the planner decides which of them are sent."""
