"""Where requests go, with which key, and how much each model can take."""
