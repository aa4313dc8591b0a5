"""What a collection costs to index, load, search and change, at several sizes, and what recall is left in it.

    python -m benchmarks.knowledge --pages 5000 50000 [--buried articles.jsonl.gz ...]

A page is 500 words, or 800 characters of Chinese for one manual in five. With `--buried`, the articles go in among
the pages, and the pages are drawn from the articles' own words, at their own frequencies, so that every word of a
question is also found in many wrong places. An article is `{id, text, questions: [{question, evidence: [text]}]}`.
"""

import argparse
import asyncio
import gzip
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from gateway.config.loader import load
from gateway.config.source import Source
from gateway.core.bundled import load_counter
from gateway.knowledge.ingest import Ingest
from gateway.knowledge.lookup import Lookup
from gateway.search_models.client import Account, Models
from gateway.search_models.inquiry import Inquiry
from gateway.store.store import open_store
from gateway.upstreams.pool import Upstreams
from policies.layers.plan_input import PlanInput
from policies.planner.plan import plan
from policies.schema.policy import Policy
from policies.text.terms import HAN
from policies.thread.messages import extend

Articles = dict[str, list[dict[str, Any]]]

_PAGES_A_MANUAL, _PARAGRAPHS, _SENTENCES, _WORDS = 20, 5, 5, 20
_VOCABULARY = 200_000
_QUERIES = 500
_BUDGET = 2000


class Writer:
    """Words follow Zipf's law. Four in five come from the articles, if there are any in that language."""

    def __init__(self, articles: Articles, *, chinese: bool) -> None:
        self._random, self._space, self._stop = (
            np.random.default_rng(int(chinese)),
            *(("", "。") if chinese else (" ", ". ")),
        )
        signs = (
            [chr(0x4E00 + n) for n in range(3000)] if chinese else [a + b for a in "bcdfgklmnprstv" for b in "aeiou"]
        )
        lengths = self._random.integers(1, 3, _VOCABULARY) + (0 if chinese else 2)
        drawn = self._random.integers(len(signs), size=(_VOCABULARY, 4)).tolist()
        made = np.array(["".join(signs[n] for n in row[:k]) for row, k in zip(drawn, lengths, strict=True)], object)
        odds = 1 / np.arange(3, _VOCABULARY + 3)
        text = " ".join(article["text"] for listed in articles.values() for article in listed)
        real = np.array(re.findall(f"[{HAN}]{{1,2}}" if chinese else r"[A-Za-z0-9]+", text), object)
        self._pool = self._random.choice(made, 10 * _VOCABULARY, p=odds / odds.sum())
        if len(real):
            self._pool = np.concatenate([self._pool, self._random.choice(real, 4 * len(self._pool))])

    def words(self, count: int) -> str:
        return self._space.join(self._pool[self._random.integers(len(self._pool), size=count)])

    def page(self) -> str:
        paragraphs = ("".join(self.words(_WORDS) + self._stop for _ in range(_SENTENCES)) for _ in range(_PARAGRAPHS))
        return "\n\n".join([f"## {self.words(3)}", *paragraphs])


def write_corpus(folder: Path, pages: int, articles: Articles) -> list[str]:
    """Returns questions about it."""
    writers = [Writer(articles, chinese=False)] * 4 + [Writer(articles, chinese=True)]
    folder.mkdir()
    for n in range(pages // _PAGES_A_MANUAL):
        writer = writers[n % len(writers)]
        text = "\n\n".join([f"# {writer.words(3)}", *(writer.page() for _ in range(_PAGES_A_MANUAL))])
        (folder / f"manual-{n}.md").write_text(text, encoding="utf-8")
    for n, listed in enumerate(articles.values()):
        for article in listed:
            (folder / f"{n}-{article['id']}.md").write_text(article["text"], encoding="utf-8")
    return [f"{writers[n % len(writers)].words(10)}?" for n in range(_QUERIES)]


def add(folder: Path, url: str) -> tuple[float, float]:
    """Seconds on the clock and of CPU that `kb add` takes, start-up included."""
    command = [sys.executable, "-m", "gateway", "kb", "add", str(folder), "--collection", "all", "--store", url]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


async def serve(url: str, questions: list[str], articles: Articles, every: int) -> dict[str, float]:
    count, config, models = load_counter(), load(Source(None, {"store": url})), Models(upstreams := Upstreams())
    policy = Policy.model_validate({"budget": _BUDGET, "window": {}, "knowledge": {"collections": ["all"]}})
    figures: dict[str, float] = {}
    searching: list[float] = []
    async with open_store(url) as store:
        lookup = Lookup(store, models)

        async def loaded(name: str) -> None:
            loading, started = asyncio.create_task(lookup.library.indexes(["all"], patient=True)), time.perf_counter()
            stall = 0.0
            while not loading.done():
                before = time.perf_counter()
                await asyncio.sleep(0.001)
                stall = max(stall, time.perf_counter() - before)
            figures.update({f"{name}, s": time.perf_counter() - started, f"{name}, longest stall, ms": 1000 * stall})
            figures["passages"] = len(loading.result()[0]["all"])

        async def ask(question: str) -> tuple[str, float, float]:
            assert policy.knowledge
            thread = extend((), [{"role": "user", "content": question}], count)
            started, cpu = time.perf_counter(), time.process_time()
            found = await lookup.search(Inquiry(models, Account(config, ""), thread), policy.knowledge, ["all"])
            searching.append(time.process_time() - cpu)
            sent = plan(PlanInput(policy, _BUDGET, count, thread, gathered={"knowledge": found})).messages[0]["content"]
            return "".join(sent.split()), time.perf_counter() - started, time.process_time() - cpu

        await loaded("load")
        _, clock, cpu = zip(*[await ask(question) for question in questions], strict=True)
        for name, seconds in (("search, CPU", searching), ("search and plan", clock), ("search and plan, CPU", cpu)):
            figures |= {f"{name}, p{p}, ms": 1000 * float(np.percentile(seconds, p)) for p in (50, 95)}
        for name, listed in articles.items():
            present = []
            for question in [question for article in listed for question in article["questions"]][::every]:
                sent = (await ask(question["question"]))[0]
                present.append(all("".join(evidence.split()) in sent for evidence in question["evidence"]))
            figures[f"recall of {name} ({len(present)} questions), %"] = 100 * float(np.mean(present))

        adding = Ingest(lookup.library.catalogue, "all", {}, count)
        await adding.add("manuals/manual-0.md", b"# Withdrawn\n\nSee the next edition.")
        await adding.finish()
        await loaded("change one manual")
    await upstreams.close()
    return figures


def measure(url: str, questions: list[str], articles: Articles, every: int) -> dict[str, float]:
    """Runs in a new process, so that its memory is the collection's and the gateway's code alone."""
    import gateway.server.app  # noqa: F401

    figures = asyncio.run(serve(url, questions, articles, every))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return figures | {"peak memory, MB": int(peak[1]) / 1024 if peak else float("nan")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pages", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--buried", type=Path, nargs="+", default=[])
    parser.add_argument("--every", type=int, default=1, help="ask only every Nth of the articles' questions")
    options = parser.parse_args()
    articles = {p.name: list(map(json.loads, gzip.decompress(p.read_bytes()).splitlines())) for p in options.buried}
    first: dict[str, float] = {}
    for pages in options.pages:
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as process:
            folder, url = Path(scratch, "manuals"), f"sqlite:///{scratch}/store.db"
            questions = write_corpus(folder, pages, articles)
            figures = {"pages": float(pages), "text, MB": sum(f.stat().st_size for f in folder.iterdir()) / 2**20}
            figures["index, s"], figures["index, CPU, s"] = add(folder, url)
            figures["add again, s"] = add(folder, url)[0]
            figures["store, MB"] = Path(scratch, "store.db").stat().st_size / 2**20
            figures |= process.submit(measure, url, questions, articles, options.every).result()
        first = first or figures
        for name, value in figures.items():
            print(f"{name:60} {value:10,.1f}  {value / (first[name] or 1):5.1f} times the first", flush=True)
        print()


if __name__ == "__main__":
    main()
