PYTHON ?= python3
BIN := .venv/bin
KERNELS := src/tallybayes/kernels
NATIVE := $(wildcard $(KERNELS)/*.pyx $(KERNELS)/*.pxi $(KERNELS)/*.h $(KERNELS)/[a-z]*.c)

.PHONY: setup demo test lint

.PRECIOUS: .venv/.extra-%

setup: .venv/.built

# Each set of extras is installed once, and again when its list changes.
.venv/.extra-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "setuptools>=77" "Cython>=3.1"
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[$*]"
	touch $@

.venv/.built: .venv/.extra-images setup.py $(NATIVE)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

demo: setup
	$(BIN)/python examples/demo.py

test: setup .venv/.extra-test
	$(BIN)/pytest -q

lint: setup .venv/.extra-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
