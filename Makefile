PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Building graphs takes one core and most of the time, so test files run side by side. They go
# in their own order: by their number of tests, some long ones would come last and alone.
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder
# Otherwise each process that a test starts would compile the package, and each worker the tests.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-all lint install check-installs

run: $(INSTALLED)
	$(BIN)/python scripts/train_resnet18.py --num_gpus=4 $(ARGS)

test: $(INSTALLED)
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(INSTALLED)
	$(PYTEST) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

check-installs: $(INSTALLED)
	.ci/check_installs

# The op is built against the TensorFlow that will load it, so there is no isolated build.
$(INSTALLED): pyproject.toml setup.py native_build.py tf1train/native/toolchain.py $(shell find csrc -type f)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "setuptools>=77" "pybind11>=2.12"
	$(BIN)/python -m pip show --quiet tensorflow-cpu 2> /dev/null || \
		$(BIN)/python -m pip install --quiet "tensorflow>=2.20,<2.23"
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[all]"
	touch $@
