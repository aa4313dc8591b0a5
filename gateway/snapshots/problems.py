"""An upstream's error, as a person reads it."""

import json
import re

# A long error is stored without its end, so it may not be whole JSON.
_MESSAGE = re.compile(r'"(?:message|error|detail)"\s*:\s*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+)')


def error_message(problem: str) -> str:
    """The sentence within a JSON error. Any other text is returned as it is."""
    found = _MESSAGE.search(problem) if problem.lstrip().startswith(("{", "[")) else None
    return str(json.loads(f'"{found[1]}"', strict=False)) if found else problem
