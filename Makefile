PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# A version, which uv finds or downloads, or the path of a Python.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
# Some tests wait out real deadlines, so two cores have room for three workers.
QUICK := -n 3 --dist worksteal --slice
# The tests start hundreds of processes. If Python may not cache bytecode, each compiles anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint soak soak-here soak-oldest soak-oldest-dask soak-newest netns launch bench bench-publish docs docs-check

run: $(VENV)/.has-base
	$(BIN)/madlinq demo

test: $(VENV)/.has-dev
	$(BIN)/pytest $(QUICK) $(TESTS)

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
# Every test in full, and then those of `make test` on the oldest and newest of what is supported.
soak: soak-here soak-oldest soak-newest

soak-here: $(VENV)/.has-dev
	ALL_EXAMPLES=1 $(BIN)/pytest -n 2 --dist worksteal -m 'not netns and not launch' --timeout 0 $(TESTS)

soak-oldest: $(VENV)/.has-dev soak-oldest-dask
	$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) $(VENV)/$@
	$(BIN)/uv pip compile --quiet --python $(VENV)/$@ --resolution lowest-direct \
	--extra frames --extra hdf5 --extra s3 --extra zarr pyproject.toml > $(VENV)/$@/lowest.txt
	$(BIN)/uv pip install --quiet --python $(VENV)/$@ \
	--constraints $(VENV)/$@/lowest.txt --editable '.[dev]'
	$(VENV)/$@/bin/pytest $(QUICK) $(TESTS)

# All that uses Dask but checked frames and Pig, which need a newer one.
soak-oldest-dask: $(VENV)/.has-dev
	$(BIN)/uv venv --quiet --clear --python $(OLDEST_PYTHON) $(VENV)/$@
	$(BIN)/uv pip compile --quiet --python $(VENV)/$@ --resolution lowest-direct \
	--extra dask pyproject.toml > $(VENV)/$@/lowest.txt
	$(BIN)/uv pip install --quiet --python $(VENV)/$@ --constraints $(VENV)/$@/lowest.txt \
	--editable '.[dask]' hypothesis polars pytest pytest-asyncio pytest-timeout
	$(VENV)/$@/bin/pytest $(patsubst %,tests/frames/test_%.py,conversions clusters on_dask releases)

# Where h5py has no wheel for that Python yet, it needs Debian's libhdf5-dev and pkg-config.
soak-newest: $(VENV)/.has-dev
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(VENV)/$@
	$(BIN)/uv pip install --quiet --python $(VENV)/$@ --editable '.[dev]'
	$(VENV)/$@/bin/pytest $(QUICK) $(TESTS)

# Needs root and iproute2.
netns: $(VENV)/.has-dev
	$(BIN)/pytest -m netns --timeout 300 tests/cluster/test_hosts.py tests/dashboard/test_from_afar.py

# Needs root, and Debian's iproute2, munge, openssh-server, slurm-wlm and systemd.
launch: $(VENV)/.has-dev
	$(BIN)/pytest -m launch --timeout 900 $(or $(TESTS),tests/launch)

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(NAMES)

# Also writes the figures into docs/performance.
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
