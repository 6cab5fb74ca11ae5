PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TESTS ?= tests
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test examples lint docs format clean

demo: $(VENV)/.installed
	$(BIN)/python examples/first_rollout.py

test: $(VENV)/.installed-test
	$(PYTEST) -m 'not manual' $(TESTS)

examples: $(VENV)/.installed-test
	$(PYTEST) -m manual

# mypy cannot follow the mapping of envs/ to jvec.envs, so it reads a copy laid out as installed.
lint: $(VENV)/.installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp jvec build/typed/jvec && cp -Rp envs build/typed/jvec/envs
	cd build/typed && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml \
		--cache-dir $(CURDIR)/.mypy_cache jvec $(CURDIR)/benchmarks

# The pages and pictures that are made from the code.
docs: $(VENV)/.installed
	$(BIN)/jvec list --markdown > docs/environments/catalogue.md
	$(BIN)/python docs/make_gallery.py

format: $(VENV)/.installed-lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jvec needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e '.[$*]'
	touch $@
