PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/package
	$(BIN)/diffbayes simulate models/quartic_well.py -n 10000 --dt 0.25 -o out/well.csv
	$(BIN)/diffbayes fit out/well.csv -o out/well

test: .venv/tools
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: .venv/package
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
