"""A config for commands that call no model, so that they run in CI and at a desk without the server's keys."""

import os
import re

from gateway.config.loading import Config, Source

_SECRET = rb"(?i)\$\{(\w*(?:key|token|secret)\w*)\}"


def keyless_config(source: Source) -> Config:
    data = source.read()
    unset = [name for name in map(bytes.decode, set(re.findall(_SECRET, data or b""))) if not os.environ.get(name)]
    os.environ.update({name: f"unset-{name}" for name in unset})
    try:
        return source.build(data)
    finally:
        for name in unset:
            del os.environ[name]
