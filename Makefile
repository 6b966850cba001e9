# Each target builds the environment in .conda/ first if it is missing or out of date.
PYTHON ?= python3
BIN := .conda/bin
READY := .conda/.ready

.PHONY: env demo test lint

env: $(READY)

demo: $(READY)
	$(BIN)/cornercase demo --output output/demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(READY): environment.yml setup.py
	$(PYTHON) -m pip install --quiet --upgrade --target .conda.installer py-rattler pyyaml
	PYTHONPATH=.conda.installer $(PYTHON) tools/create_env.py environment.yml .conda
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@# The tests compare our nuImages reader with the devkit, whose own pins would break NumPy.
	$(BIN)/python -m pip install --quiet --no-deps nuscenes-devkit==1.2.0 pyquaternion cachetools
	@# Playwright drives the system's Chromium in the tests. conda-forge has no import-linter.
	$(BIN)/python -m pip install --quiet playwright import-linter
	rm -r .conda.installer
	touch $@
