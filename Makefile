PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
CPP_FILES = $(shell find cpp tests examples -name '*.cpp' -o -name '*.hpp')

.PHONY: demo test lint

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --upgrade pip

# One stamp for each dependency group in pyproject.toml.
$(VENV)/%.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --no-compile --group build --group $*
	touch $@

INSTALL = PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install -q --no-build-isolation \
	-C build-dir=build/python -C cmake.define.NEARSHAP_WERROR=$(1) -e .

demo: $(VENV)/demo.stamp
	$(call INSTALL,OFF)
	$(BIN)/python examples/demo.py

lint: $(VENV)/test.stamp
	$(call INSTALL,ON)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -q
