"""Brings a collection into line with files and folders on this machine."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from gateway.core.errors import OperatorError
from gateway.knowledge.catalogue import is_name
from gateway.knowledge.formats import is_supported, why_unsupported
from gateway.knowledge.ingest import Ingest
from gateway.knowledge.reading import Unreadable
from gateway.store.database import StoreError

_NOT_DOCUMENTS = ("node_modules", "__pycache__", "__MACOSX", "site-packages")
_HIDDEN = (".", "~$")


class File(Struct, frozen=True):
    name: str
    path: Path


async def add_paths(
    adding: Ingest, paths: Sequence[Path], alias: str | None, progress: Callable[[int, int], None]
) -> None:
    """A document is named by its path from the folder that was given, that folder's own name or `alias` included."""
    roots = [File(alias or root.name, root) for root in (Path(os.path.abspath(path)) for path in paths)]  # noqa: ASYNC240
    # A file that is there already, from a folder above or below this one, keeps its name unless it is given another.
    names = {entry.origin: name for name, entry in adding.known.items()}
    files = {
        file.path: file if alias else File(names.get(str(file.path), file.name), file.path)
        for root in roots
        for file in _files(root, adding)
    }
    taken: dict[str, Path] = {}
    for done, file in enumerate(files.values()):
        progress(done, len(files))
        try:
            _check_free(file, adding, taken)
            await adding.add(file.name, _read(file.path, adding.largest), str(file.path))
        except StoreError:
            raise
        except OperatorError as failure:
            stays = ". Its earlier version stays" * (file.name in adding.known and isinstance(failure, Unreadable))
            adding.report.failed[file.name] = f"{failure}{stays}"
    await adding.remove(_gone(adding, roots, files, taken))
    await adding.finish()
    progress(len(files), len(files))


def _files(root: File, adding: Ingest) -> list[File]:
    if not root.path.is_dir():
        return [root]

    def name_of(path: Path) -> str:
        return Path(root.name, path.relative_to(root.path)).as_posix()

    def unreadable(error: OSError) -> None:
        adding.report.failed[name_of(Path(error.filename))] = f"cannot be read: {error.strerror}"

    found = []
    for folder, inner, names in os.walk(root.path, onerror=unreadable):
        inner[:] = sorted(name for name in inner if not name.startswith(_HIDDEN) and name not in _NOT_DOCUMENTS)
        for path in (Path(folder, name) for name in inner if os.path.islink(Path(folder, name))):
            adding.report.skipped[name_of(path)] = "is a link to a folder. Add it by itself"
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(_HIDDEN)):
            if is_supported(path.name):
                found.append(File(name_of(path), path))
            else:
                adding.report.skipped[name_of(path)] = why_unsupported(path.name)
    return found


def _check_free(file: File, adding: Ingest, taken: dict[str, Path]) -> None:
    """A folder that has moved, or is on another machine, keeps its documents. Two that both exist are two folders."""
    if not is_name(file.name):
        raise OperatorError("has a name that is too long, or is not printable UTF-8. Rename it")
    old = adding.known.get(file.name)
    other = Path(old.origin) if old and old.origin else taken.get(file.name, file.path)
    if other != file.path and os.path.exists(other) and os.path.realpath(other) != os.path.realpath(file.path):
        raise OperatorError(f"has the name of {other}. Give this one another with --as, or remove that one first")
    taken[file.name] = file.path


def _read(path: Path, largest: int) -> bytes:
    try:
        if (size := path.stat().st_size) > largest:
            raise Unreadable(f"is too large: {size / 2**20:.3g} MB, over {largest / 2**20:.3g} MB. Raise --max-size")
        if not path.is_file():
            raise Unreadable("is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None


def _gone(adding: Ingest, roots: Sequence[File], files: dict[Path, File], taken: dict[str, Path]) -> list[str]:
    """Documents whose files have left these folders, and those that now go by another name. Never an upload."""
    folders = [root for root in roots if root.path.is_dir()]
    unread = tuple(f"{name}/" for name in adding.report.failed)
    gone = []
    for name, entry in adding.known.items():
        if not entry.origin or name in taken or name.startswith(unread):
            continue
        origin = Path(entry.origin)
        inside = any(name.startswith(f"{root.name}/") or origin.is_relative_to(root.path) for root in folders)
        renamed = origin in files and files[origin].name not in adding.report.failed
        if renamed or (inside and not os.path.exists(origin)):
            gone.append(name)
    return gone
