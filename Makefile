PYTHON ?= python3
BIN := .venv/bin

# Tests start many processes, each of which would otherwise compile the sources anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest

# Fit, evaluate and predict on one of scikit-learn's bundled tables.
demo: .venv/installed
	$(BIN)/python examples/demo_tables.py .demo
	$(BIN)/automl fit .demo/train.csv --target diagnosis --time 10 --out .demo/diagnosis.automl
	$(BIN)/automl evaluate .demo/diagnosis.automl .demo/test.csv
	$(BIN)/automl predict .demo/diagnosis.automl .demo/new.csv

test: .venv/installed-dev
	$(MAKE) -j2 lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/installed
