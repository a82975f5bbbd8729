PYTHON ?= python3
# One tested release. Where a CPU-only build is on offer, pip then takes that.
TORCH ?= torch==2.13.0
# What the importers and metrics are tested against. Their own requirements include drivers for hardware.
FRAMEWORKS := norse==1.1.0 sinabs==3.1.3 rockpool==3.1.0 neurobench==2.3.0 \
	"spikingjelly==2.0.0; python_version >= '3.11'"
BIN := .venv/bin

.PHONY: demo test lint docs bench browser

demo: .venv/core
	$(BIN)/neurocomp demo

test: lint browser
	$(BIN)/neurocomp setup-lava
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs docs/_build

# The report's tests drive Chromium: the one on PATH, Debian's for root, or else Playwright's own.
browser: .venv/dev
	command -v chromium || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy chromium; } \
		|| $(BIN)/playwright install chromium

bench: .venv-peers/peers
	.venv-peers/bin/neurocomp setup-lava
	for part in speed learning sessions compiling sharing scale column fidelity mapping crosschecks costs accuracy training training_speed always_on chips; do \
		.venv-peers/bin/python -m benchmarks.$$part || exit 1; \
	done

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev,docs,torch,events,parquet,dask]"
	$(BIN)/pip install --quiet --no-deps $(FRAMEWORKS)
	touch $@

.venv-peers/peers: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet "$(TORCH)" --editable ".[peers,torch]"
	touch $@
