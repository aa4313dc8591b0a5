"""Opens the archive that a Word, Excel or PowerPoint file is, within a limit, and gives its parts in one dialect."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.knowledge.formats import Unreadable

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""Office wraps a file in this older container when it encrypts it."""
_MARKUP_A_CHARACTER = 4
_STRICT = rb"http://purl\.oclc\.org/ooxml/(\w+)/"
_TRANSITIONAL = rb"http://schemas.openxmlformats.org/\1/2006/"


@contextmanager
def unpacked(data: bytes, largest: int, program: str) -> Iterator[dict[str, bytes]]:
    """The parts by name, with the media left empty. Whatever fails in the block is blamed on the file."""
    if data.startswith(_COMPOUND_FILE):
        raise Unreadable(f"is encrypted, or is in an old format. Save it from {program} without a password")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            markup = {member for member in archive.infolist() if member.filename.endswith((".xml", ".rels"))}
            if sum(member.file_size for member in markup) > _MARKUP_A_CHARACTER * largest:
                raise Unreadable("unpacks to far more than the size limit. Split it, or raise --max-size")
            parts = dict.fromkeys(archive.namelist(), b"")
            for member in markup:
                # A member may understate its size, and only a read of a stated length stops there.
                with archive.open(member) as file:
                    parts[member.filename] = re.sub(_STRICT, _TRANSITIONAL, file.read(member.file_size))
        yield parts
    except Unreadable:
        raise
    except Exception:
        # Damage shows up as any of the errors of zipfile, zlib, lxml and the readers.
        raise Unreadable(f"is corrupt, or is not a file of {program}") from None


def packed(parts: dict[str, bytes]) -> io.BytesIO:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return file
