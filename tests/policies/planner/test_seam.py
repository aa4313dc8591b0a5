import re

from policies.layers.registry import BUILT_IN
from tests.rig import ROOT


def test_no_file_of_the_planner_names_a_layer():
    names = "|".join(BUILT_IN)
    named = rf"""layers\.(?:{names})\b|policy\.(?:{names})\b|["'](?:{names})["']"""
    files = list((ROOT / "policies" / "planner").glob("*.py"))
    assert files and [path.name for path in files if re.search(named, path.read_text(encoding="utf-8"))] == []
