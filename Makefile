PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
KERNELS := src/tallybayes/kernels
# Cython writes the C files whose names start with an underscore.
NATIVE := $(filter-out $(KERNELS)/_%.c,$(wildcard $(foreach type,pyx pxi h c,$(KERNELS)/*.$(type) $(KERNELS)/*/*.$(type))))

SECONDS = 60
FROM = wheel sdist git

.PHONY: setup demo test lint fuzz check-install bench
# Two pips must not write to one environment at once.
.NOTPARALLEL:

setup: .venv/.built

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.built: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	@echo "Installing tallybayes in .venv and compiling its core."
	$(PIP) --editable .
	@touch $@

# The name means the copy that is installed by now. A path would compile it again for each extra.
.venv/.extra-%: pyproject.toml | .venv/.built
	$(PIP) "tallybayes[$*]"
	@touch $@

demo: setup
	$(BIN)/python examples/demo.py

# With CI set, the Spark and browser tests do not skip, so they need their packages.
test: setup .venv/.extra-$(if $(CI),dev,test)
	$(BIN)/pytest -q -rfEs

lint: setup .venv/.extra-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

fuzz: setup .venv/.extra-fuzz
	$(BIN)/python fuzz/run.py --seconds $(SECONDS) $(if $(SEED),--seed $(SEED)) $(if $(REPLAY),--replay "$(REPLAY)")

check-install:
	PYTHON="$(PYTHON)" bash tools/check_install.sh $(FROM)

bench: setup .venv/.extra-bench
	$(BIN)/python benchmarks/run.py $(DATA)
