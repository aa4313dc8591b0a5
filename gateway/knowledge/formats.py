"""Turns a file's bytes into headings and text, or says why it cannot. Nothing is guessed, so no garbage gets in."""

import codecs
import re
from importlib import import_module
from pathlib import PurePosixPath

from gateway.core.errors import OperatorError
from gateway.knowledge.reading import Reading, Unreadable
from policies.knowledge.document import Part

UTF8 = "utf-8"
_MARKDOWN = (".md", ".markdown", ".mdx")
_HTML = (".html", ".htm", ".xhtml")
_DELIMITED = (".csv", ".tsv", ".psv")
_BINARY = {".pdf": "pdf", ".docx": "word", ".xlsx": "sheets", ".xlsm": "sheets", ".pptx": "slides"}
"""The module that reads each. They need the `documents` extra, and are slow to import."""
KINDS = "Markdown, text, CSV, source code, HTML, PDF, DOCX, XLSX or PPTX"
_PLAIN = """
txt text rst adoc asciidoc org tex log json jsonl yaml yml toml ini cfg conf xml properties
py pyi js mjs cjs jsx ts tsx vue svelte java kt kts scala groovy gradle go rs c h cc cpp cxx hpp cs fs swift m mm rb
php pl lua r jl dart ex exs erl hs ml clj zig sh bash zsh ps1 bat sql graphql proto tf cmake css scss less
"""
_PLAIN_NAMES = ("readme", "license", "changelog", "notice", "makefile", "dockerfile")


def is_supported(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return (
        path.suffix in (*_MARKDOWN, *_HTML, *_DELIMITED, *_BINARY)
        or path.suffix[1:] in _PLAIN.split()
        or path.name in _PLAIN_NAMES
    )


def why_unsupported(name: str) -> str:
    if (newer := f"{PurePosixPath(name.lower()).suffix}x") in _BINARY:
        return f"is in an old format. Save it as {newer}"
    return "is not a kind of file that can be read"


def is_text(name: str) -> bool:
    return not name.lower().endswith(tuple(_BINARY))


def encoding_named(name: str | None) -> str:
    try:
        "".encode(name or UTF8)
        return codecs.lookup(name or UTF8).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise OperatorError(f'unknown encoding "{name}". Try gb18030, big5, cp1252 or utf-16.') from None


def read(name: str, data: bytes, encoding: str, reading: Reading) -> list[Part]:
    """`reading` is told what is left out. A page with no text gives an empty part."""
    suffix = PurePosixPath(name.lower()).suffix
    if not is_supported(name):
        raise Unreadable(f"{why_unsupported(name)}. It must be {KINDS}")
    if suffix in _BINARY:
        try:
            reader = import_module(f"gateway.knowledge.{_BINARY[suffix]}")
        except ImportError:
            raise Unreadable('needs the "documents" extra: pip install ".[documents]"') from None
        parts: list[Part] = reader.read(data, reading)
        if reading.is_damaged and not any(part.text.strip() for part in parts if not part.level):
            raise Unreadable(f"is corrupt: it has no text without {reading.left_out[0]}")
        return parts
    # The parsers are slow to import, and most commands read no file.
    from gateway.knowledge.escapes import unescaped
    from gateway.knowledge.grids import delimited
    from gateway.knowledge.markup import read_markdown
    from gateway.knowledge.webpages import read_html

    text = _decoded(data, encoding, is_html=suffix in _HTML)
    if suffix in (*_DELIMITED, ".txt") and (table := delimited(text, reading, is_table=suffix != ".txt")) is not None:
        return table
    if suffix in _HTML:
        return read_html(text, reading)
    return read_markdown(text) if suffix in _MARKDOWN else [Part(unescaped(text, suffix))]


def _decoded(data: bytes, encoding: str, *, is_html: bool) -> str:
    """A byte order mark decides, then `encoding`, and then what a page declares."""
    from w3lib.encoding import html_body_declared_encoding, read_bom

    # Most encodings accept any bytes, so a UTF-8 file in the same folder would pass as nonsense.
    is_utf8 = data.decode(errors="ignore").encode() == data and b"\0" not in data
    if marked := read_bom(data)[0]:
        encoding = marked
    elif encoding != UTF8 and is_utf8 and not data.isascii():
        raise Unreadable(f"is UTF-8, not {encoding.upper()}. Add it without --encoding")
    elif encoding == UTF8 and is_html and not is_utf8:
        encoding = html_body_declared_encoding(data) or UTF8
    remedy = "Name its encoding with --encoding, such as gb18030, cp1252 or utf-16"
    try:
        text = data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Unreadable(f"is not {encoding.upper()} (line {line}). {remedy}") from None
    if "\x00" in text:
        raise Unreadable(f"is not {encoding.upper()} text: it holds NUL bytes. {remedy}")
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
