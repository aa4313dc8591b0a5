"""Images, sounds and files, in any dialect. They are priced by kind, never by the length of their base64."""

import base64
import io
import math
from typing import Any

from policies.dialects.content import Media
from policies.dialects.fields import mapping
from policies.text.jsontext import Json, dumps
from policies.text.tokens import Count

_LOW_DETAIL_IMAGE = 85
_IMAGE = 1445  # The most that OpenAI's tile formula charges.
MARKS = ("cache_control", "prompt_cache_breakpoint")
_IMAGES = ("image_url", "image", "input_image", "computer_screenshot")
_FILES = ("file", "document", "input_file")
_LONGEST_LINK = 10_000
_LARGEST_PATCHED_IMAGE, _PATCH = 4784, 28
_BASE64_OF_A_HEADER = 200_000
_BASE64_PER_AUDIO_TOKEN = {"wav": 4000, "mp3": 1000}  # Ten tokens a second, at the lowest common bit rates.
_BASE64_PER_FILE_TOKEN = 60
_PAGE = 1500  # Providers send the model each page's text and a picture of it.
_MOST_PAGES = 10_000


def as_media(part: Json) -> Media:
    return Media(str(part.get("type"))[:40], part, part.get("type") in _FILES)


def identity(media: Media) -> bytes:
    """The same for the same image or file, whatever cache marks it has."""
    return dumps({key: value for key, value in media.wire.items() if key not in MARKS})


def size(media: Media) -> int:
    """In bytes."""
    stated = media.wire.get("bytes") if media.wire.keys() == {"type", "bytes"} else None
    return stated if type(stated) is int and 0 < stated < 2**40 else len(dumps(media.wire))


def is_image(media: Media) -> bool:
    return media.label in _IMAGES


def is_link(media: Media) -> bool:
    """Whether it refers to data elsewhere, which may expire."""
    written = dumps(media.wire)
    return len(written) < _LONGEST_LINK and b"base64" not in written and not _source_data(media.wire)


def marker(part: Json, text_type: str = "text") -> Json:
    """The text that stands for an image, a sound or a file. Any other part, such as signed thinking, stays."""
    kind = str(part.get("type"))
    medium = next((name for name in ("image", "audio", "video", "file", "document") if name in kind), None)
    if medium is None:
        return part
    detail = part.get(kind) or part.get("source") or part.get("image_url") or part
    name = detail.get("filename") or detail.get("url") if isinstance(detail, dict) else detail
    named = isinstance(name, str) and len(name) <= 120 and not name.startswith("data:")
    text = f"[{medium} removed: {name}]" if named else f"[{medium} removed]"
    return {"type": text_type, "text": text} | {key: part[key] for key in MARKS if key in part}


def part_tokens(part: Json, count: Count) -> int:
    """The price of a content part other than text."""
    kind = part.get("type")
    detail = (mapping(part.get(kind)) if isinstance(kind, str) else None) or part
    if kind in _IMAGES:
        return _LOW_DETAIL_IMAGE if detail.get("detail") == "low" else _IMAGE
    if kind == "input_audio":
        return 1 + len(str(detail.get("data"))) // _BASE64_PER_AUDIO_TOKEN.get(str(detail.get("format")), 1000)
    if kind in _FILES and (pages := _pdf_pages(detail.get("file_data") or _source_data(part))):
        return _PAGE * pages
    written = dumps(part).decode()
    is_text = mapping(part.get("source")).get("type") in ("text", "content")
    if (kind in (*_FILES, "video_url", "audio_url") and not is_text) or ";base64," in written:
        return max(_PAGE, len(written) // _BASE64_PER_FILE_TOKEN)
    return count(written)


def patch_surcharge(part: Json, count: Count) -> int:
    """What a model that charges by the patch, as Claude does, asks for a part beyond `part_tokens`."""
    if part.get("type") not in _IMAGES:
        return 0
    detail = part.get("image_url")
    width, height = _dimensions(detail.get("url") if isinstance(detail, dict) else detail or _source_data(part))
    patches = math.ceil(width / _PATCH) * math.ceil(height / _PATCH) if min(width, height) > 0 else math.inf
    return max(int(min(patches, _LARGEST_PATCHED_IMAGE)) - part_tokens(part, count), 0)


def _dimensions(data: Any) -> tuple[float, float]:
    """Of an image that is given in base64. Nothing is known of one that is given by a link."""
    import imagesize

    try:
        header = base64.b64decode(data[data.find(",", 0, 100) + 1 :][:_BASE64_OF_A_HEADER])
        width, height = imagesize.get(io.BytesIO(header))
    except Exception:  # A damaged file can fail in any way, and is the provider's to refuse.
        return 0, 0
    return width, height


def _source_data(part: Json) -> Any:
    return mapping(part.get("source")).get("data")


def _pdf_pages(data: Any) -> int:
    """The number of pages in a PDF that is given in base64, or 0 if it is anything else."""
    if not isinstance(data, str) or not (encoded := data.rpartition(",")[2]).startswith("JVBER"):
        return 0
    from pypdf import PdfReader

    try:
        tree: Any = PdfReader(io.BytesIO(base64.b64decode(encoded))).root_object["/Pages"]
        return min(max(int(tree["/Count"]), 0), _MOST_PAGES)
    except Exception:  # A damaged file can fail in any way, and is the provider's to refuse.
        return 0
