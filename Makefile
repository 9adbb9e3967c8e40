PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := core geometry learning protocol streams agents coordinator experiments estimators cli

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/grassroots demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-dev build/tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/tree $(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

# mypy and import-linter need to see the folders under the name that they install as.
build/tree:
	mkdir -p $@/grassroots
	for package in $(PACKAGES); do ln -s ../../../$$package $@/grassroots/; done
