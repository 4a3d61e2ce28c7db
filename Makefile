PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench

run: .venv/.ready
	$(BIN)/faultsmith study $(ARGS)
ifeq ($(findstring experiment=,$(ARGS))$(findstring process=,$(ARGS))$(findstring data=,$(ARGS)),)
	$(BIN)/faultsmith study experiment=monitor hydra.run.dir=outputs/monitor_study
endif

test: .venv/.ready
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/watching.py
	$(BIN)/python benchmarks/solving.py
	$(BIN)/python benchmarks/generating.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/absorber.py
	$(BIN)/python benchmarks/flowsheets.py
	$(BIN)/python benchmarks/reading.py

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
