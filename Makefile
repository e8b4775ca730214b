# Each target works alone in a fresh clone, given Python 3.10+ and a C++20 compiler.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# Passed on to pytest or the benchmarks: make bench ARGS="--workloads softmax"
ARGS ?=

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD := build/editable
export PATH := $(CURDIR)/$(BIN):$(PATH)

CXX_FILES := $(shell find src bindings tests -name '*.cpp' -o -name '*.h')
# Folders are here so that deleting a file causes a rebuild.
BUILD_INPUTS := $(shell find src bindings tests/cpp -name __pycache__ -prune -o -path bindings/python/src -prune -o -print)

.PHONY: demo test test-frameworks bench lint format install clean
.NOTPARALLEL:
MAKEFLAGS += --no-builtin-rules

demo: install .venv/has-demo
	$(BIN)/python examples/photographs.py
	$(BIN)/python examples/digits.py

test: install .venv/has-test
	$(BIN)/cmake --build $(BUILD) --parallel $(JOBS) --target thor_tests
	$(BUILD)/tests/cpp/thor_tests
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

test-frameworks: install .venv/has-test .venv/has-frameworks
	$(BIN)/python -m pytest tests/frameworks $(ARGS)

bench: install .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# The CUDA stubs are built by pytest, so CMake has no flags to give clang-tidy for them.
lint: .venv/has-build .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy
	$(BIN)/cmake -S . -B build/lint -G Ninja --log-level=WARNING -DTHOR_BUILD_TESTS=ON \
	  -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python
	@echo clang-tidy; printf '%s\n' $(filter-out tests/python/%,$(filter %.cpp,$(CXX_FILES))) \
	  | xargs -P $(JOBS) -n 4 $(BIN)/clang-tidy --quiet -p build/lint

format: .venv/has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@echo clang-format; $(BIN)/clang-format -i $(CXX_FILES)

# An editable install in .venv: Python changes apply at once, and C++ changes at the next make.
install: $(BUILD)/installed

clean:
	rm -rf .venv build

$(BUILD)/installed: .venv/has-build CMakeLists.txt $(BUILD_INPUTS)
	@echo "Building Thor. The first time takes a few minutes."
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PIP) --no-build-isolation --editable . -C build-dir=$(BUILD) \
	  -C build.targets=_thor -C cmake.define.THOR_BUILD_TESTS=ON
	@touch $@

# One dependency group of pyproject.toml.
.venv/has-%: pyproject.toml .venv/created
	$(PIP) --group $*
	@touch $@

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@
