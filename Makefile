PYTHON ?= python3
BIN := .venv/bin
AGENTS := tests/clients/agents
# uv is many times faster than pip, and is given the mirror that pip has been set to, if any.
UV := UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$${PIP_INDEX_URL:-$$($(BIN)/pip config get global.index-url 2>/dev/null)}}" $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint requirements.lock --editable

.PHONY: install demo test agents lint reference lock

install: .venv/installed

demo: install
	$(BIN)/ctxmode demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal --quiet

agents: .venv/installed-dev
	npm install --prefix $(AGENTS) --no-package-lock --no-audit --no-fund --silent
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(AGENTS)/.venv
	@$(UV) pip install --quiet --python $(AGENTS)/.venv/bin/python --requirement $(AGENTS)/requirements.txt
	$(BIN)/pytest $(AGENTS)/runs.py --quiet -rP --show-capture=stdout

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reference: install
	$(BIN)/ctxmode schema > docs/config.schema.json
	$(BIN)/ctxmode schema --markdown > docs/reference.md

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	@echo "Installing into .venv"
	@$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/uv
	@echo "Installing into .venv"
	@$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
