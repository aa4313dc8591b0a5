import pytest

from gateway.config.providers import Providers
from gateway.upstreams.entrances import Entrance
from gateway.upstreams.target import target_for

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"
CHATGPT, OWN, SET = "https://chatgpt.com/backend-api/codex", "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
KEY = {"authorization": "Bearer sk-1"}
CHATGPT_LOGIN, CLAUDE_LOGIN = KEY | {"chatgpt-account-id": "a"}, {"authorization": "Bearer sk-ant-oat01-1"}


@pytest.mark.parametrize(
    ("entrance", "headers", "upstream", "destination"),
    [
        (Entrance("openai"), KEY, None, OPENAI),
        (Entrance("anthropic"), KEY, None, ANTHROPIC),
        (Entrance("openai"), CHATGPT_LOGIN, None, CHATGPT),
        (Entrance("anthropic"), CLAUDE_LOGIN, None, ANTHROPIC),
        (Entrance("openai"), KEY, OWN, OWN),
        (Entrance("anthropic"), KEY, OWN, OWN),
        (Entrance("openai"), CHATGPT_LOGIN, OWN, CHATGPT),
        (Entrance("anthropic"), CLAUDE_LOGIN, OWN, ANTHROPIC),
        (Entrance("openai"), KEY, ANTHROPIC, OPENAI),
        (Entrance("anthropic"), KEY, "https://eu.api.openai.com/v1", ANTHROPIC),
        (Entrance("openai"), KEY, CHATGPT, OPENAI),
        (Entrance("anthropic"), KEY, CHATGPT, ANTHROPIC),
        (Entrance("openai", SET), KEY, OWN, SET),
        (Entrance("openai", SET), CHATGPT_LOGIN, None, SET),
        (Entrance("anthropic", SET), CLAUDE_LOGIN, None, SET),
    ],
)
def test_a_request_goes_where_its_client_would_have_sent_it(entrance, headers, upstream, destination):
    providers = Providers.model_validate({"upstream": {"base_url": upstream}} if upstream else {})
    assert entrance.destination(headers, providers) == destination


def test_a_held_key_stays_with_the_address_that_it_was_written_for():
    models = {"keyed": {"api_key": "model's"}, "apart": {"base_url": "http://127.0.0.1:3", "api_key": "own"}}
    providers = Providers.model_validate({"upstream": {"base_url": OWN, "api_key": "held"}, "models": models})

    def keys(address):
        return [target_for(providers.for_one_user(address), model).key for model in ("any", "keyed", "apart")]

    assert (keys(OWN), keys(SET)) == (["held", "model's", "own"], [None, None, "own"])
