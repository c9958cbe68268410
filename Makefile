PYTHON ?= python3
BIN := .venv/bin

# Tests start many processes, each of which would otherwise compile the sources anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest minimums

# Fit, evaluate and predict on one of scikit-learn's bundled tables. Then learn from the raw tables of a made-up
# shop who will stop buying, and list those customers.
demo: .venv/installed
	$(BIN)/python examples/demo_tables.py .demo
	$(BIN)/automl fit .demo/train.csv --target diagnosis --time 10 --out .demo/diagnosis.automl
	$(BIN)/automl evaluate .demo/diagnosis.automl .demo/test.csv
	$(BIN)/automl predict .demo/diagnosis.automl .demo/new.csv
	$(BIN)/python examples/demo_shop.py .demo/shop
	echo 'times: {orders: placed}' > .demo/shop/schema.yaml
	$(BIN)/automl fit --related .demo/shop --for customers --target "count(orders[next 42D]) == 0" \
		--where "count(orders[30D]) > 0" --time 20 --out .demo/churn.automl
	$(BIN)/automl predict .demo/churn.automl --related .demo/shop --reasons 2 --out .demo/calls.csv
	$(BIN)/python -c "import pandas; calls = pandas.read_csv('.demo/calls.csv').nlargest(5, 'p_1'); \
		print(calls[['customer_id', 'p_1', 'reason_1', 'value_1']].round(2).to_string(index=False))"

test: .venv/installed-dev
	$(MAKE) -j2 pytest lint minimums

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

# A smoke test under the lowest versions that pyproject.toml allows, in an environment of its own.
minimums: .venv-minimums/installed
	.venv-minimums/bin/python -m pytest -q -p no:cacheprovider tests/minimums.py

# The test tools come second, so that they are new and change no minimum.
.venv-minimums/installed: pyproject.toml | .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-minimums
	$(BIN)/uv pip install --quiet --python .venv-minimums --resolution lowest-direct \
		--requirements pyproject.toml --extra onnx --extra serve
	$(BIN)/uv pip install --quiet --python .venv-minimums hypothesis pytest
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/installed
