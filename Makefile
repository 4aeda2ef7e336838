PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin

.PHONY: demo test test-gpu test-checked test-sanitized soak lint docs bench dist-check build clean

demo: build
	$(BIN)/python examples/parse.py

test: build
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

# It fails if there is no such device. `make test` runs the same tests on stand-ins.
test-gpu: build
	$(BIN)/python -m pytest -q tests/devices --device=$(DEVICE) $(ARGS)

# Each builds a copy of the checkout under build/, and runs the tests there.
test-checked test-sanitized: .venv/installed
	.ci/test-copy $(@:test-%=%) $(ARGS)

soak: build
	PYTHONPATH=tests $(BIN)/python -m support.soak $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $$(find sparsemap examples -name '*.pyx' -o -name '*.px[di]')
	$(BIN)/mypy sparsemap
	$(BIN)/lint-imports --no-cache
	$(BIN)/python .ci/check_cimports.py

# The site is in build/site. Any warning fails the build.
docs: build
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env docs build/site

bench: build
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/run.py $(ARGS)

# Four full builds of the last commit, so it is not part of .ci/run.
dist-check:
	PYTHON=$(PYTHON) .ci/dist-check

# Recompiles only what changed.
build: .venv/installed
	$(BIN)/python setup.py -q build_ext --inplace

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	$(BIN)/pip install -q --no-build-isolation --no-deps -e .
	touch $@

clean:
	rm -rf .venv build *.egg-info $$(find sparsemap -name '*.so')
