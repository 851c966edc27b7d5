# Each target installs what it needs into $(VENV) first.
PYTHON ?= python3
VENV ?= .venv
INSTALLER ?= pip
BIN := $(VENV)/bin

# Most of what is installed is never imported, so compiling it all to bytecode would be wasted.
install_with_pip := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check
install_with_uv := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: demo test test-arm test-gpu test-newest test-oldest test-package test-windows fuzz lint bench install

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --dist worksteal $(ARGS)

# On AArch64, under emulation.
test-arm: | $(BIN)/pip
	$(BIN)/python tools/run_on_arm.py $(ARGS)

# On Windows' Python, under Wine; see the guide's platforms.
test-windows: | $(BIN)/pip
	$(BIN)/python tools/run_on_windows.py $(ARGS)

# On a machine with a GPU; see docs/devices.md.
test-gpu: $(VENV)/.has-test
	$(BIN)/python -m pytest --tb=short tests/devices

# With the oldest release of each dependency that pyproject.toml allows.
test-oldest:
	$(MAKE) VENV=.venv-oldest .venv-oldest/.is-oldest
	$(MAKE) VENV=.venv-oldest test

# With the newest releases, which need a recent Python: make test-newest PYTHON=python3.14
test-newest:
	$(MAKE) VENV=.venv-newest .venv-newest/.is-newest
	$(MAKE) VENV=.venv-newest test

# Builds the distributions, and uses them as a user would.
test-package: $(VENV)/.has-test
	$(BIN)/python -m pytest tests/package/check_installs.py

fuzz: $(VENV)/.has-test
	PYTHONPATH=tests $(BIN)/python -m fuzzing $(ARGS)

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

install: $(VENV)/.has-oracle $(VENV)/.has-test $(VENV)/.has-lint $(VENV)/.has-demo

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Fusile needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(install_with_pip) uv

$(VENV)/.has-%: pyproject.toml | $(BIN)/$(INSTALLER)
	$(install_with_$(INSTALLER)) --editable '.[$*]'
	@touch $@

$(VENV)/.is-oldest: pyproject.toml | $(BIN)/uv
	$(install_with_uv) --upgrade --resolution lowest-direct --editable '.[cuda,dask,data,onnx,opencl]'
	@touch $@

# Without Numba, which holds NumPy back. The file is never made, so each run looks for new releases.
$(VENV)/.is-newest: | $(BIN)/pip
	$(install_with_pip) --upgrade --upgrade-strategy eager --editable '.[test]'
	@touch $(VENV)/.has-test
