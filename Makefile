# Each target installs what it needs into $(VENV) first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-gpu lint bench

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto $(ARGS)

# On a machine with a GPU; see docs/devices.md.
test-gpu: $(VENV)/.has-test
	$(BIN)/python -m pytest --tb=short tests/devices

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# To compare with Numba, JAX and torch.compile too, see benchmarks/run.py.
bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/run.py --engines fusile,numpy --only fusion,matmul,loops,sparse,everyday
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/python benchmarks/scripts.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Fusile needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

# Most of what is installed is never imported, so compiling it all to bytecode would be wasted.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable '.[$*]'
	@touch $@
