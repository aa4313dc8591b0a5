"""The base of errors that an operator can do something about."""


class OperatorError(Exception):
    """Its message is all that a command prints: the place, the problem and the remedy."""
