PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo quick test lint

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

# The folder goes through the environment, so any name is safe from the shell.
demo: export DEMO_DATA := $(value DATA)
demo: install
	$(BIN)/kinesight demo $${DEMO_DATA:+-- "$$DEMO_DATA"}

quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" tests/core tests/trainer tests/workflows

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
