"""Disk space that is held back beside a SQLite store, since even a deletion has to be written to the log first."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_LEAST, _MOST = 2**20, 32 * 2**20
_PIECE = 2**20 + 1
"""Longer than a file system looks back when it compresses, and odd, so that no two of its blocks are alike."""


def keep(store: Path) -> None:
    """It grows with the store. It is not made while the disk is nearly full, when a deletion may be using the room."""
    reserve = _beside(store)
    with suppress(OSError):
        used = sum(path.stat().st_size for path in (store, Path(f"{store}-wal")) if path.exists())
        wanted, held = min(max(4 * used, _LEAST), _MOST), reserve.stat().st_size if reserve.exists() else 0
        if held <= wanted // 2 and shutil.disk_usage(store.parent).free > 2 * wanted:
            # Zeros would take no room on a file system that compresses.
            noise = os.urandom(_PIECE)
            with open(reserve, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.writelines(noise[: wanted - start] for start in range(held, wanted, _PIECE))


def release(store: Path) -> None:
    with suppress(OSError):
        _beside(store).unlink()


def release_if_full(store: Path) -> None:
    """On a full disk, SQLite may not even open a store."""
    with suppress(OSError):
        if shutil.disk_usage(store.parent).free < _LEAST:
            release(store)


def _beside(store: Path) -> Path:
    return Path(f"{store}-reserve")
