PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEIGHBOURS := .venv-neighbours
NEWEST := .venv-newest
TESTS ?= tests
PYTEST := pytest -q -n auto --maxprocesses 4 --dist worksteal --durations 10

.PHONY: demo test test-library test-envs test-slow test-neighbours test-gpu-code test-rest examples lint docs site models format clean

demo: $(VENV)/.installed
	$(BIN)/python examples/first_rollout.py
	$(BIN)/jvec train CartPole-v1 --out build/demo --overwrite
	$(BIN)/jvec eval build/demo --seeds 100
	$(BIN)/jvec render build/demo

test: test-library test-envs

test-library: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) --quick-compiles -m 'not manual and not slow' --ignore tests/envs $(TESTS)

test-envs: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) --quick-compiles -m 'not slow' tests/envs

test-slow: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) --quick-compiles -m slow

# test-slow and examples together. Some of these wait for other processes, so there is a third worker.
test-rest: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) -n 3 --quick-compiles -m 'slow or manual'

test-neighbours: $(NEIGHBOURS)/.installed
	$(NEIGHBOURS)/bin/$(PYTEST) --quick-compiles tests/neighbours

# NVIDIA's assembler and XLA's GPU compiler, which need no GPU. They do need Python 3.12 or newer.
test-gpu-code: $(NEWEST)/.installed
	JAX_PLATFORMS=cpu $(NEWEST)/bin/$(PYTEST) tests/gpu

examples: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) --quick-compiles -m manual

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

# The manual as a searchable site, in build/site. A broken link is an error.
site: $(VENV)/.installed-site
	rm -rf build/manual && mkdir -p build/manual
	tar cf - README.md CHANGELOG.md docs examples envs/*/models/NOTICE | tar xf - -C build/manual
	$(BIN)/mkdocs build

# The built-in physics models, from the reference packages.
models: $(VENV)/.installed-test
	PYTHONPATH=benchmarks $(BIN)/python tools/write_mujoco_models.py

format: $(VENV)/.installed-lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

clean:
	rm -rf $(VENV) $(NEIGHBOURS) $(NEWEST) build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jvec needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e '.[$*]'
	touch $@

$(NEIGHBOURS)/.installed: pyproject.toml tests/neighbours/requirements.txt
	$(PYTHON) -m venv $(NEIGHBOURS)
	$(NEIGHBOURS)/bin/pip install -q --no-compile -r tests/neighbours/requirements.txt
	touch $@

$(NEWEST)/.installed: pyproject.toml tests/gpu/requirements.txt
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install -q --no-compile -r tests/gpu/requirements.txt
	touch $@
