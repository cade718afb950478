PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs check-install figures bench

demo: $(VENV)/.has-core
	$(BIN)/infobits profile examples/penguins.csv --target species

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.has-dev
	$(BIN)/zensical build --clean --strict

check-install: $(VENV)/.has-dev
	.ci/check-install

figures: $(VENV)/.has-dev
	$(BIN)/python -m pytest docs/tutorial.md --basetemp .cache/figures
	find .cache/figures -name '*.svg' -exec cp {} docs/images ';'
	$(BIN)/python benchmarks/chart.py

# One area, or one job of it: make bench ONLY="measures all-pairs"
bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
