# The newest messages that fit. What leaves is forgotten.
window: {}
