"""What the docs show must load, run and lead somewhere."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml

from gateway.cli.main import build
from gateway.config import loader
from gateway.config.advice import advice_on
from gateway.config.reference import json_schema, reference_page
from gateway.config.source import Source
from tests.rig import ROOT
from tests.talk import chatter, turn, user

PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]}
FILES = [ROOT / "config.example.yaml", *sorted((ROOT / "docs" / "recipes").glob("*.yaml"))]


def snippets(language):
    fenced = rf"(?ms)^```{language}\n(.*?)^```"
    return {
        f"{path.name} {n}": text for path, page in PAGES.items() for n, text in enumerate(re.findall(fenced, page), 1)
    }


CONFIGS = snippets("yaml") | {path.name: path.read_text(encoding="utf-8") for path in FILES}


@pytest.mark.parametrize("name", CONFIGS)
def test_each_config_loads_without_a_warning_and_fits_the_json_schema(name, monkeypatch):
    text = CONFIGS[name]
    monkeypatch.syspath_prepend(ROOT / "docs" / "recipes")
    for variable in re.findall(r"\$\{(\w+)", text):
        is_store = re.search(rf"store: .?\$\{{{variable}", text)
        monkeypatch.setenv(variable, "postgresql://db/x" if is_store else f"the-value-of-{variable}")
    assert advice_on(loader.build(Source(Path("config.yaml")), text.encode())) == []
    jsonschema.validate(yaml.safe_load(text), json_schema())


@pytest.mark.parametrize("wrong", [{"polices": {}}, {"policies": {"a": {"window": {"turn": 1}}}}, {"routes": [{}]}])
def test_the_json_schema_catches_a_mistake(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, json_schema())


def test_the_generated_files_are_current():
    assert PAGES[ROOT / "docs" / "reference.md"] == reference_page(), "run `make reference`"
    assert json.loads((ROOT / "docs" / "config.schema.json").read_bytes()) == json_schema(), "run `make reference`"


def test_each_link_leads_to_a_file_and_a_heading():
    for path, page in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), f"{path.name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(linked, ""))
            slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor in slugs, f"{path.name}: {target}#{anchor}"


def test_each_command_and_option_that_is_shown_exists():
    for path, page in PAGES.items():
        for line in re.findall(r"(?m)(?:^|`|bin/)ctxmode ([a-z][^`#|>\n]*)", page):
            command, words = typer.main.get_command(build()), line.partition(" -- ")[0].split()
            while words and hasattr(command, "commands"):
                assert words[0] in command.commands, f"{path.name}: {line}"
                command = command.commands[words.pop(0)]
            options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= {*options, "--help"}, f"{path.name}: {line}"


@pytest.mark.both_stores
async def test_each_query_finds_rows(serve):
    gateway = await serve(budget=1000)
    await gateway.chat([*turn("My order number is A2001."), *chatter(20), user("Which order?")])
    for name, query in snippets("sql").items():
        assert await gateway.sql(query), name


def test_init_writes_the_example_at_the_top_of_the_repository():
    """The package has a copy, since a Windows checkout breaks a link."""
    assert (ROOT / "gateway/config/example.yaml").read_bytes() == (ROOT / "config.example.yaml").read_bytes()


def test_the_layer_that_is_shown_is_the_file_that_is_tested():
    assert snippets("python")["layers.md 1"] == (ROOT / "docs/recipes/crm_notes.py").read_text(encoding="utf-8")
