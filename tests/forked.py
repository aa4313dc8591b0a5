"""Runs `ctxmode` in a process of its own, forked from one that has already imported it and loaded the vocabulary."""

import importlib
import os
import sys

from gateway.cli.main import main
from gateway.core.bundled import load_counter

for name in ("gateway.server.app", "gateway.inspector.routes", "alembic.command"):
    importlib.import_module(name)
load_counter()


def command(words, cwd, environment, out, err):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["ctxmode", *words]
    main()
