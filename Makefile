PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null)
PIP_INSTALL := $(if $(UV),uv pip install --quiet --compile-bytecode --python $(BIN)/python,$(BIN)/python -m pip install --quiet)

.PHONY: install demo test test-quick lint bench lock docs schema

install: .venv/.installed

demo: install
	$(BIN)/evalweb demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2

test-quick: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m "not slow and not trials"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	EVALWEB_HOME=.venv/mypy-home $(BIN)/mypy
	$(BIN)/lint-imports

# Some rows only, or small sizes: make bench ARGS="--quick start_up trials"
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

docs: install
	$(BIN)/python -m evalweb.cli.reference >docs/cli.md

schema: install
	$(BIN)/python -m evalweb.core.ready_made >evalweb/core/ready_made.sql

# One lock file for uv and pip alike. It names no index, so it works behind any mirror.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o constraints.txt

$(BIN)/python:
ifdef UV
	uv venv --quiet --python ">=3.11" .venv
else
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "evalweb needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv .venv
endif

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing evalweb into .venv"
	@$(PIP_INSTALL) -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing evalweb and its test tools into .venv"
	@$(PIP_INSTALL) -c constraints.txt -e ".[team,datasets,otel,dev]"
	@touch $@ .venv/.installed
