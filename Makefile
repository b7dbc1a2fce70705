PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test lint docs docs-check soak netns bench bench-publish

run: $(VENV)/.has-base
	$(BIN)/madlinq demo

# The tests start hundreds of processes. Where Python may not cache bytecode, each would compile anew.
test: $(VENV)/.has-dev
	$(BIN)/python -m compileall -q madlinq
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/reference/api from the docstrings.
docs: $(VENV)/.has-dev
	$(BIN)/python -m docs.generate

docs-check: $(VENV)/.has-dev
	$(BIN)/python -m docs.generate --check

soak: $(VENV)/.has-dev
	ALL_EXAMPLES=1 $(BIN)/pytest -n 2 --dist worksteal -m 'soak or hypothesis' --timeout 0

# Needs root, iproute2 and openssl.
netns: $(VENV)/.has-dev
	$(BIN)/pytest -m netns --timeout 300 tests/cluster/test_hosts.py

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(NAMES)

# Also writes the figures into docs/performance/benchmarks.md.
bench-publish: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks --publish $(NAMES)

# The target is pip, not python: a Python without ensurepip leaves a half-made environment behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"madlinq needs Python 3.11 or later; name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that a repeat installs nothing.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check \
	--editable '.$(if $(filter-out base,$*),[$*])'
	@touch $@
