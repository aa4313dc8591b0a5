"""Builders for documents, and stand-ins for the models that a search may call."""

import io
import zipfile
import zlib

import numpy as np

from gateway.knowledge.formats import encoding_named, read
from gateway.knowledge.markup import read_markdown
from gateway.knowledge.reading import Reading
from policies.knowledge.chunks import split
from policies.knowledge.index import CollectionIndex, IndexBuilder
from policies.knowledge.postings import postings_of
from tests.talk import count

MANUAL = """# Printer

## Paper jams

Open the rear door and pull the sheet out slowly.

## Toner

The toner cartridge is model TN-2420 and lasts 3,000 pages.
"""
TONER = "Which toner cartridge does it take?"
TOPICS = [("toner", "墨粉", "ink"), ("jams", "卡纸"), ("dog", "puppy", "小狗")]


def document(name, text):
    return split(name, read_markdown(text), count)


def index_of(texts, onto=None, leaving=()):
    builder = IndexBuilder(onto or CollectionIndex(), leaving)
    builder.add((made := document(name, text), postings_of(made)) for name, text in texts.items())
    return builder.build()


def pdf(*pages, password=None):
    """A page is its text, a (bookmark, text) pair, or None for a picture."""
    from fpdf import FPDF
    from PIL import Image

    made = FPDF()
    made.set_font("helvetica")
    if password:
        made.set_encryption(owner_password=password, user_password=password)
    for page in pages:
        made.add_page()
        if isinstance(page, tuple):
            made.start_section(page[0])
            page = "\n".join(page)
        made.multi_cell(0, 8, page) if page else made.image(Image.new("L", (20, 20)))
    return bytes(made.output())


def saved(word_document):
    word_document.save(file := io.BytesIO())
    return file.getvalue()


def vector(text):
    """Texts on one of `TOPICS` are close, in whatever words; all others are far from everything."""
    own = np.random.default_rng(zlib.crc32(text.encode())).normal(size=200) / 100
    return [*(float(any(word in text.lower() for word in topic)) for topic in TOPICS), *own.tolist()]


async def embeddings(request):
    texts = (await request.json())["input"]
    data = [{"index": n, "embedding": vector(text)} for n, text in enumerate(texts)]
    return {"data": data[::-1], "usage": {"prompt_tokens": len(texts)}}


def reranker(favourite):
    async def rerank(request):
        texts = (await request.json())["documents"]
        return {"results": [{"index": n, "relevance_score": float(favourite in text)} for n, text in enumerate(texts)]}

    return rerank


def embedded(upstream):
    return [text for call in upstream.others if call.path.endswith("/embeddings") for text in call.body["input"]]


async def admin(gateway, method, path, **options):
    return await gateway.request(method, f"/admin/kb/{path}", key=gateway.runtime.store.admin_token, **options)


async def upload(gateway, name="printer.md", text=MANUAL, collection="manual"):
    answer = await admin(gateway, "PUT", f"collections/{collection}/documents/{name}", data=text.encode())
    assert answer.status in (200, 201), answer.raw
    return answer


def passages(name, data, encoding=None, reading=None):
    parts = read(
        name, data.encode() if isinstance(data, str) else data, encoding_named(encoding), reading or Reading(2**20)
    )
    made = split(name, parts, count)
    return [(made.source(n), made.quoted(n)) for n in range(len(made))]


def edited(data, edit):
    """An Office file with `edit` applied to the name and the bytes of each of its parts."""
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, edit(name, source.read(name)))
    return file.getvalue()
