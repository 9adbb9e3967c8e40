PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install
PACKAGES := core geometry learning monitoring protocol streams reports agents coordinator experiments estimators cli

.PHONY: demo test lint lowest bench bytecode

demo: $(VENV)/.installed
	$(BIN)/grassroots demo

test: bytecode
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-dev build/tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/tree $(BIN)/lint-imports

# A quick test of the built package, on the oldest libraries that pyproject.toml allows.
lowest: $(VENV)/.installed-dev
	rm -rf build/lib
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct '.[excel,mqtt,parquet,sklearn]'
	$(BIN)/uv pip install --quiet --python build/lowest pytest pytest-asyncio pytest-timeout
	build/lowest/bin/pytest -q --noconftest tests/test_installed.py

# One BLAS thread for both sides, and the kernel that OpenBLAS itself picks for this processor.
bench: bytecode
	$(BIN)/pip install --quiet --editable '.[bench]'
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OMP_NUM_THREADS=1 $(BIN)/python benchmarks/table.py $(TOPICS)

# An editable install is not compiled as a wheel is, and the tests start hundreds of processes.
bytecode: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q $(PACKAGES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

# mypy and import-linter need to see the folders under the name that they install as.
build/tree:
	mkdir -p $@/grassroots
	for package in $(PACKAGES); do ln -s ../../../$$package $@/grassroots/; done
