"""The gateway reads two things from LiteLLM's wheel. A release that moves either must fail here."""

import pytest

from gateway.core.bundled import load_counter
from gateway.upstreams.catalogue import table
from tests.planner import reference_encoding
from tests.rig import ROOT


@pytest.mark.parametrize("name", ["policies/text/phrases.py", "docs/summary.md", "gateway/inspector/static/main.js"])
def test_text_is_counted_exactly_as_tiktoken_counts_it(name):
    text = (ROOT / name).read_text(encoding="utf-8") + "I'LL GO, don't: Ünïcode 🙂 <|endoftext|>\r\n\r\n  12345 \ud83d"
    for start in range(0, len(text), 500):
        assert load_counter()(piece := text[start : start + 500]) == len(reference_encoding().encode_ordinary(piece))


def test_the_table_of_windows_and_prices_is_there():
    assert (table()["gpt-4o"].window, table()["gpt-4o"].mode == "chat") == (128_000, True)
