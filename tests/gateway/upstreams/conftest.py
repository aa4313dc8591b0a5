import warnings

import pytest

from tests.gateway.upstreams.anthropic import Anthropic


@pytest.fixture
def anthropic(upstream):
    # LiteLLM sets this filter when it is imported, and pytest undoes it after the first test.
    warnings.filterwarnings("ignore", message=".*`ReadOnly` qualifier")
    return Anthropic(upstream)


@pytest.fixture
async def claude(serve, anthropic):
    """A gateway whose model `claude` goes through LiteLLM."""
    return await serve({"models": {"claude": anthropic.entry()}})
