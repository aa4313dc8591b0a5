"""Opens the archive that a Word, Excel or PowerPoint file is, within a limit, and gives its parts in one dialect."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from lxml import etree

from gateway.knowledge.reading import Reading, Unreadable

RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
TRUE, FALSE = ("1", "true", "on"), ("0", "false", "off")
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""Office wraps a file in this older container when it encrypts it."""
_MARKUP_A_CHARACTER = 4
_STRICT = rb"http://purl\.oclc\.org/ooxml/(\w+)/"
_TRANSITIONAL = rb"http://schemas.openxmlformats.org/\1/2006/"


class Package:
    """A part is unpacked only when it is asked for, so damage to any other does no harm."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._links: dict[str, dict[str, tuple[str, str]]] = {}
        self.markup = {
            member.filename.replace("\\", "/").lower(): member
            for member in archive.infolist()
            if member.filename.lower().endswith((".xml", ".rels"))
        }

    def data(self, name: str) -> bytes:
        member = self.markup[name.lower()]
        # A member may understate its size, and only a read of a stated length stops there.
        with self._archive.open(member) as file:
            return re.sub(_STRICT, _TRANSITIONAL, file.read(member.file_size))

    def xml(self, name: str) -> Any:
        return etree.fromstring(self.data(name), etree.XMLParser(resolve_entities=False, remove_comments=True))

    def main(self, root: str) -> tuple[str, Any]:
        """The name and the content of the part that holds the document, whose element must be `root`."""
        content = self.xml(name := self.related("", "officeDocument")[0])
        if tag_of(content) != root:
            raise ValueError(f"{name} holds no {root}")
        return name, content

    def target(self, source: str, element: Any, attribute: str = "id") -> str:
        """The part that an element of the part `source` refers to."""
        return self._links_of(source)[element.get(RELATIONSHIP + attribute)][1]

    def related(self, source: str, kind: str) -> list[str]:
        return [name for found, name in self._links_of(source).values() if found == kind]

    def _links_of(self, source: str) -> dict[str, tuple[str, str]]:
        if source not in self._links:
            folder, listing = posixpath.dirname(source), listing_of(source)
            self._links[source] = {
                link.get("Id"): (
                    posixpath.basename(link.get("Type", "")),
                    posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", "")))).lstrip("/"),
                )
                for link in (self.xml(listing) if listing.lower() in self.markup else ())
            }
        return self._links[source]


@contextmanager
def unpacked(data: bytes, reading: Reading, program: str) -> Iterator[Package]:
    """Whatever fails in the block is blamed on the file."""
    if data.startswith(_COMPOUND_FILE):
        raise Unreadable(f"is encrypted, or is in an old format. Save it from {program} without a password")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            package = Package(archive)
            if sum(member.file_size for member in package.markup.values()) > _MARKUP_A_CHARACTER * reading.room:
                raise Unreadable("unpacks to far more than the size limit. Split it, or raise --max-size")
            yield package
    except Unreadable:
        raise
    except Exception:  # As in `Reading.part`.
        raise Unreadable(f"is corrupt, or is not a file of {program}") from None


def listing_of(part: str) -> str:
    """The part that lists what `part` refers to."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def tag_of(element: Any) -> str:
    """Without its namespace."""
    return str(element.tag).rpartition("}")[2]


def lies_in(element: Any, tag: str) -> bool:
    return next(element.iterancestors(f"{{*}}{tag}"), None) is not None
