"""Files that hold users' text: readable by their owner alone, and there whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.core.errors import OperatorError


@contextmanager
def new_private_file(target: Path) -> Iterator[Path]:
    """An empty file to fill, which becomes `target` if the block ends well."""
    if target.exists():
        raise OperatorError(f"{target} already exists. Remove it, or choose another name.")
    try:
        descriptor, name = tempfile.mkstemp(prefix=".ctxmode-", suffix=".partial", dir=target.parent)
        try:
            yield Path(name)
            os.fsync(descriptor)
        except BaseException:
            os.close(descriptor)
            os.unlink(name)
            raise
        os.close(descriptor)
        os.replace(name, target)
    except OSError as error:
        raise OperatorError(f"cannot write {target}: {error.strerror}.") from None
