from pathlib import Path

import pytest

from gateway.config.advice import advice_on
from gateway.config.document import ConfigError
from gateway.config.live import check_exposure
from gateway.config.loader import build
from gateway.config.source import Source


def load(text):
    return build(Source(Path("config.yaml")), text.encode() if isinstance(text, str) else text)


def chat(text):
    return load(f"policies:\n  chat:\n    extends: hybrid\n    {text}\n").router.policies["chat"]


def refusal(text):
    with pytest.raises(ConfigError) as raised:
        load(text)
    return str(raised.value)


@pytest.mark.parametrize(
    "written", ["8000", "8k", "8K", "8_000", "8,000", '"8000"', "8 k", "0.008m", "8000.0", "08000"]
)
def test_a_budget_is_read_as_people_write_it(written):
    assert chat(f"budget: {written}").budget == 8000


def test_a_file_as_windows_saves_it_loads():
    lines = ["# 客服：中文注释", "policies:", "  客服:", "    budget: 8k  # 预算", "    instructions:", "      text: |"]
    text = "\ufeff" + "\r\n".join([*lines, "        一", "        二", ""])
    policy = load(text).router.policies["客服"]
    assert (policy.budget, policy.instructions.text) == (8000, "一\n二\n")


def test_words_and_numbers_that_yaml_would_mangle_stay_as_typed():
    config = load("keys: {a: 0123, b: 1.10, c: 12345}\nroutes: [{use: full, when: {keywords: [no, on, 12:30, 1e3]}}]")
    assert config.settings.keys == {"a": ("0123",), "b": ("1.10",), "c": ("12345",)}
    assert config.router.rules[0].when.keywords == ("no", "on", "12:30", "1e3")


@pytest.mark.parametrize(
    ("written", "on"), [("false", False), ("off", False), ("null", False), ("true", True), ("{}", True), ("", True)]
)
def test_a_layer_is_switched_by_a_word_or_a_mapping(written, on):
    assert (chat(f"summary: {written}").summary is not None) is on
    assert (chat(f"profile: {written}").profile is not None) is on


def test_extends_merges_mappings_and_replaces_fields():
    policies = load("""
policies:
  child: {extends: parent, summary: {model: small, fields: {b: two}}, retrieval: true}
  parent: {extends: hybrid, budget: 5k, summary: {method: rules, fields: {a: one}}, retrieval: {passages: 3}}
  hybrid: {idle_timeout: 30m}
  bare: {budget: 1k}
""").router.policies
    child = policies["child"]
    assert (child.budget, child.idle_timeout, child.retrieval.passages) == (5000, 1800, 3)
    assert (child.summary.method, child.summary.model, child.summary.fields) == ("rules", "small", {"b": "two"})
    assert (list(policies["bare"].layer_settings), policies["agent"].idle_timeout) == (["window"], None)


def test_anchors_and_merge_keys_work():
    policies = load("policies:\n  a: &a {budget: 1k, history: client}\n  b: {budget: 2k, <<: *a}").router.policies
    assert (policies["b"].budget, policies["b"].history) == (2000, "client")


def test_variables_are_values_and_never_yaml(monkeypatch):
    monkeypatch.setenv("BUDGET", "8k")
    monkeypatch.setenv("ODD", "a: {b} # c")
    policy = chat("budget: ${BUDGET}  # ${UNSET}\n    instructions:\n      text: ${ODD} $${X} ${UNSET:-d} $5")
    assert (policy.budget, policy.instructions.text) == (8000, "a: {b} # c ${X} d $5")


def test_a_relative_store_is_beside_the_config(tmp_path):
    assert build(Source(tmp_path / "c.yaml"), b"store: sqlite:///db/x.db").store == f"sqlite:///{tmp_path}/db/x.db"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "policies:\n  chat:\n    budget: 1k\n    windw: {}",
            ':4: policies.chat: unknown key "windw". Did you mean "window"?',
        ),
        (
            "policies:\n  a:\n    window:\n      turn: 3",
            ':4: policies.a.window: unknown key "turn". Did you mean "turns"?',
        ),
        (
            "policies:\n  b: {extends: a}\n  a: {bugdet: 1}",
            ':3: policies.a: unknown key "bugdet". Did you mean "budget"?',
        ),
        ("store: sqlite:///a\nupstrem: {}", ':2: unknown key "upstrem". Did you mean "upstream"?'),
        ("models:\n  m: {context: 1}", ':2: models.m: unknown key "context". Did you mean "context_window"?'),
        (
            "routes:\n- use: full\n  when: {any: [{not: {modle: a}}]}",
            ':3: routes[1].when.any[1].not: unknown key "modle". Did',
        ),
        ("policies:\n  a: {}\n  a: {}", ":3: policies.a: is already set on line 2."),
        (
            "upstream:\n  api_key: ${NOT_SET_ANYWHERE}",
            ":2: upstream.api_key: the variable NOT_SET_ANYWHERE is not set.",
        ),
        ("policies:\n  a:\n    budget: lots", ":3: policies.a.budget: 'lots' is not a number of tokens"),
        ("policies:\n  a: {budget: 0}", ":2: policies.a.budget: should be greater than 0"),
        (
            "policies:\n  a: {extends: hybird}",
            ':2: policies.a.extends: unknown policy "hybird". Did you mean "hybrid"?',
        ),
        ("policies:\n  a: {extends: b}\n  b: {extends: a}", ":3: policies.b.extends: goes in a circle: a → b → a"),
        ("default_policy: chat", ':1: default_policy: unknown policy "chat".'),
        ("policies:\n  a:\n    fallback: {policy: b}", ':3: policies.a.fallback.policy: unknown policy "b".'),
        ("routes:\n- {use: full, when: {question_matches: '('}}", ":2: routes[1].when.question_matches: not a regular"),
        ("routes:\n- use: full\n  when:", ":3: routes[1].when: has no value."),
        ("routes:\n- {use: full, when: {percent: 110}}", ":2: routes[1].when.percent: should be less than or equal"),
        ("routes:\n- {use: full, when: {percent: true}}", ":2: routes[1].when.percent: must be a number from 0"),
        ("keys: {a: k, b: k}", ':1: keys.b: has the same key as "a".'),
        ("upstream: {base_url: localhost:8080}", ":1: upstream.base_url: must be an http:// or https:// address"),
        ("keys: {a: $TEAM_KEY}", ":1: keys.a: this text itself would be the key. For a variable, write ${TEAM_KEY}"),
        (
            "routes:\n- {use: full, when: {keywords: [分析，对比]}}",
            ':2: routes[1].when: "分析，对比" would be one keyword',
        ),
        ("upstream:\u00a0{}", ":1: has a no-break or full-width space"),
        ("upstream:\n\u3000base_url: x", ":2: has a no-break or full-width space"),
        ("store: ctxmode.db", ":1: store: must be a URL"),
        ("policies:\n\ta: {}", ":2: not valid YAML. Use spaces instead of tabs."),
        ("policies:\n  a:\n    budget：8k\n    window: {}", ':3: not valid YAML. Write ": " instead of the full-width'),
        ("upstream: {api_key: ${KEY}}", ':1: not valid YAML. Inside { } or [ ], put "${NAME}" in quotes.'),
        ("policies: [", ":1: not valid YAML"),
        ("# nothing yet\n", ": the file is empty."),
        ("a: 1\n# 注释".encode("gbk"), ":2: is not UTF-8."),
        ("a: 1".encode("utf-16"), ":1: is not UTF-8."),
        ("a: &a [*a]", ":1: a[1]: more than 100,000 values or 40 levels"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_remedy(text, message):
    assert refusal(text).startswith("config.yaml" + message)


def test_a_mistaken_key_is_not_quoted_back():
    assert "sk-secret" not in refusal("upstream: {api_key: [sk-secret]}\nkeys: {a: sk-secret密}")


def test_a_held_key_without_gateway_keys_stays_on_loopback():
    check_exposure(load("upstream: {api_key: k}"), "127.0.0.1")
    check_exposure(load("upstream: {api_key: k}\nkeys: {a: b}"), "0.0.0.0")
    for held in ("upstream: {api_key: k}", "models: {m: {litellm: anthropic/m}}"):
        with pytest.raises(ConfigError, match="Set `keys`"):
            check_exposure(load(held), "0.0.0.0")


def routes(*conditions):
    return "routes:\n" + "".join(f"- {{use: full, when: {condition}}}\n" for condition in conditions)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (routes("{}", "{tools: true}"), ":3: routes[2]: can never match: route 1 takes all its requests first"),
        (routes("{turns: {min: 5}}", "{turns: {min: 20}, tools: true}"), "route 1 takes all"),
        (routes("{any: [{model: gpt-*}, {tools: true}]}", "{model: gpt-4o}"), "route 1 takes all"),
        (routes("{percent: 30}", "{percent: 10, tools: true}"), "route 1 takes all"),
        (routes("{percent: 100}", "{tools: true}"), "route 1 takes all"),
        (routes("{percent: 0}"), "its percent is 0"),
        (routes("{percent: 10, not: {percent: 30}}"), "its `not` rules out"),
        (routes("{turns: {min: 9, max: 3}}"), "no number of turns is within its bounds"),
        (routes("{all: [{tools: true}, {tools: false}]}"), "both true and false"),
        (routes("{model: a, not: {model: '*'}}"), "its `not` rules out"),
        ("keys: {gold: k}\n" + routes("{tenant: glod}"), "no name in `keys` fits"),
        ("policies:\n  a: {window: {share: 70%}, retrieval: {share: 0.5}}", ":2: policies.a: the shares come to 120%"),
        ("policies:\n  a:\n    window: {turns: 10}", ":3: policies.a.window.turns: slides on every turn"),
        ("policies:\n  a: {budget: 8}", "Did you mean 8k?"),
        ("policies:\n  a: {extends: hybrid, placement: system}", "the cache never holds"),
        ("policies:\n  a: {fallback: {policy: full, min_logprob: -1}}", "only if clients ask for logprobs"),
    ],
)
def test_what_will_hurt_is_warned_of(text, warning):
    (found,) = advice_on(load(text))
    assert warning in found


def test_a_sound_config_gets_no_warning():
    text = routes(
        "{turns: {min: 20}}", "{turns: {min: 5}}", "{model: gpt-4o}", "{model: gpt-*}", "{not: {tools: true}}", "{}"
    )
    assert advice_on(load(text + "policies: {a: {extends: hybrid, profile: {}, window: {turns: 6, slack: 4}}}")) == []
    assert advice_on(load(routes("{percent: 10}", "{percent: 30, not: {percent: 20}}", "{percent: 20}", "{}"))) == []


def test_a_sentence_is_not_cut_short_at_a_number_sign():
    assert '"#" begins a comment' in refusal("policies:\n  a:\n    instructions:\n      text: Quote ticket #12 first")
    assert chat("budget: 8000 #2 is better").budget == 8000
    assert chat("instructions:\n      text: Be brief #for now").instructions.text == "Be brief"


def test_a_command_that_calls_no_model_needs_no_secret_whatever_its_variable_is_called():
    text = "admin_token: ${ADM}\nkeys:\n  a: ${A}\n  b:\n  - ${B}\nupstream:\n  api_key: ${OPENAI}\n"
    assert build(Source(Path("config.yaml"), keyless=True), text.encode()).settings.keys.keys() == {"a", "b"}
    assert "ADM is not set" in refusal(text)
