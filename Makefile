# Each target works alone in a fresh clone, given Python 3.10+ and a C++20 compiler.
# `wheels` needs only micromamba, and `test-packaging` and `test-headers` need all three.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# Passed on to pytest or the benchmarks: make bench ARGS="--workloads softmax"
ARGS ?=
# For `make gpu-check`: the stages to run (by default all), and the folder for its report.
STAGE ?=
REPORT ?= build/gpu-check
# The Python that `make wheels` builds for. The wheels for 3.12 serve every later one.
WHEEL_PYTHON ?= 3.12
# Compiled GPU kernels and, where ccache is installed, objects: shared by all the builds below.
export THOR_BUILD_CACHE ?= $(CURDIR)/build/cache
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)
# Otherwise each Python would choose the compiler that it was built with.
export CXX

BIN := .venv/bin
# Locked, because CI makes several targets at once.
PIP := flock .venv $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD := build/editable
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal
# The tests of generated code, which differs from one level of CPU to the next.
DIFFER_BY_LEVEL := attention attention_gradients convolution cpu_* elementary_ulp elementwise faults_arithmetic \
  faults_memory float8 guard_pages packing products random random_programs reductions shapes sort special updates \
  workloads
CALLERS_PATH := $(PATH)
export PATH := $(CURDIR)/$(BIN):$(PATH)

CONDA := build/conda
TRIPLE := $(shell uname -m)-conda-linux-gnu
CONDA_PLATFORM := $(subst x86_64,64,linux-$(shell uname -m))

CXX_FILES := $(shell find src kernels bindings tests -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')
# Folders are here so that deleting a file causes a rebuild.
BUILD_INPUTS := CMakeLists.txt bindings/python/CMakeLists.txt $(wildcard cmake/*.cmake) \
  $(shell find src kernels bindings/python/native tests/cpp -name __pycache__ -prune -o -print)

.PHONY: demo test test-cpu-level test-emulated test-sanitizers test-headers test-frameworks test-packaging fuzz \
  fuzz-planted bench gpu-check wheels lint lint-style lint-tidy lint-headers format install clean
.NOTPARALLEL:
MAKEFLAGS += --no-builtin-rules

demo: install .venv/has-demo
	for example in $(filter-out %/compare.py,$(wildcard examples/*.py)); do $(BIN)/python $$example || exit 1; done

test: $(BUILD)/tests/cpp/thor_tests .venv/has-test
	$<
	$(PYTEST) $(ARGS)

# The tests that depend on the CPU's instructions: THOR_CPU_ISA=x86-64-v2 make test-cpu-level
test-cpu-level: $(BUILD)/tests/cpp/thor_tests .venv/has-test
	$<
	$(PYTEST) $(DIFFER_BY_LEVEL:%=tests/python/test_%.py) $(ARGS)

# Every GPU test on the emulated driver for sm_120, and a different share of them for sm_89 and for sm_90.
test-emulated: install .venv/has-test
	tests/emulator/run --sm 120 $(PYTEST) tests/emulator
	tests/emulator/run --sm 89 $(PYTEST) tests/emulator
	tests/emulator/run --sm 120 $(PYTEST) --device=cuda $(ARGS)
	tests/emulator/run --sm 89 $(PYTEST) --device=cuda --sample=1/8 $(ARGS)
	tests/emulator/run --sm 90 $(PYTEST) --device=cuda --sample=2/8 $(ARGS)

# These have an instrumented build of their own. ARGS go to the fuzzer.
test-sanitizers: .venv/has-build .venv/has-test
	tests/sanitizers/run thor_races
	tests/sanitizers/run thor_tests
	PYTHONPATH=tests/python tests/sanitizers/run python -m random_programs --seed 0 --count 60 --jobs 1 $(ARGS)
	PYTHONPATH=tests/python tests/sanitizers/run python -m bad_inputs files 0 300

# Random programs: make fuzz ARGS="--count 100000". docs/fuzzing.md has the rest.
fuzz: install .venv/has-test
	PYTHONPATH=tests/python $(BIN)/python -m random_programs $(ARGS)

fuzz-planted: install .venv/has-test
	PYTHONPATH=tests/python $(BIN)/python -m random_programs.plant --build $(BUILD) $(ARGS)

test-headers: $(CONDA)/nvidia-headers/created .venv/has-test
	NVIDIA_HEADERS=$(CURDIR)/$(<D) $(BIN)/python -m pytest tests/headers $(ARGS)

test-frameworks: install .venv/has-test .venv/has-frameworks
	$(BIN)/python -m pytest tests/frameworks $(ARGS)

test-packaging: wheels $(CONDA)/python3.12/has-packaging $(CONDA)/python3.10/has-release \
    $(CONDA)/python3.13/created $(CONDA)/linters/created
	$(CONDA)/python3.12/bin/python -m pytest tests/packaging $(ARGS)

wheels: $(CONDA)/toolchain/created $(CONDA)/python$(WHEEL_PYTHON)/has-release
	CXX=$(CURDIR)/$(CONDA)/toolchain/bin/$(TRIPLE)-g++ tools/build-wheels $(CONDA)/python$(WHEEL_PYTHON)/bin/python

bench: install .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# $(call tidy,FILES,OPTIONS)
tidy = echo clang-tidy $(2); printf '%s\n' $(filter %.cpp,$(1)) | xargs -P $(JOBS) -I {} $(BIN)/clang-tidy --quiet {} $(2)

# It installs nothing, so it runs in the caller's Python and not in .venv. docs/testing.md says what that must have.
gpu-check: export PATH := $(CALLERS_PATH)
gpu-check:
	$(PYTHON) -m benchmarks.gpu $(STAGE) --report '$(REPORT)' $(ARGS)

lint: lint-style lint-tidy

lint-style: .venv/has-build .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy

# CMake knows the flags of everything but the emulator and the checks that `lint-headers` covers.
lint-tidy: .venv/has-build .venv/has-lint
	$(BIN)/cmake -S . -B build/lint -G Ninja --log-level=WARNING -DTHOR_BUILD_TESTS=ON -DTHOR_SM_ARCHS=89 \
	  -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python
	$(BIN)/cmake --build build/lint --target thor_sm89  # Its source includes a generated file.
	@$(call tidy,$(filter-out tests/python/% tests/headers/% tests/emulator/%,$(CXX_FILES)),-p build/lint)
	@$(call tidy,$(filter tests/emulator/%,$(CXX_FILES)),-- -std=c++20 -Itests/emulator/src)

# The checks of our declarations need the headers that they compare with: NVIDIA's, and PyTorch's copy of DLPack's.
lint-headers: $(CONDA)/nvidia-headers/created .venv/has-build .venv/has-frameworks .venv/has-lint
	@$(call tidy,$(filter tests/python/% tests/headers/%,$(CXX_FILES)),-- -std=c++20 -Isrc -Ibindings/python/native \
	  $$(printf ' -isystem %s' $(<D)/include $(<D)/targets/*/include .venv/lib/*/site-packages/*/include \
	    .venv/lib/*/site-packages/nvidia/cuda_nvrtc/include))

format: .venv/has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@echo clang-format; $(BIN)/clang-format -i $(CXX_FILES)

# An editable install in .venv: Python changes apply at once, and C++ changes at the next make.
install: $(BUILD)/installed

clean:
	rm -rf .venv build bindings/python/dist bindings/python/wheelhouse

$(BUILD)/installed: .venv/has-build $(BUILD_INPUTS)
	@echo "Building Thor. The first time takes a few minutes."
	$(PIP) --no-build-isolation --editable . -C build-dir=$(BUILD) \
	  -C build.targets=_thor -C cmake.define.THOR_BUILD_TESTS=ON
	@touch $@

$(BUILD)/tests/cpp/thor_tests: $(BUILD)/installed
	$(BIN)/cmake --build $(BUILD) --target thor_tests
	@touch $@

# One dependency group of pyproject.toml.
.venv/has-%: pyproject.toml .venv/created
	$(PIP) --group $*
	@touch $@

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

# $(call from_conda_forge,PACKAGES) makes the environment that holds the target.
define from_conda_forge
@command -v micromamba >/dev/null || { echo "This needs micromamba on the PATH. It is a single file: see" \
  "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"; exit 1; }
rm -rf $(@D)
micromamba create --quiet --yes --override-channels --channel conda-forge --prefix $(CURDIR)/$(@D) $(1)
endef

$(CONDA)/toolchain/created:
	$(call from_conda_forge,gxx_$(CONDA_PLATFORM)=13 sysroot_$(CONDA_PLATFORM)=2.28)
	rm -f $(@D)/lib/gcc/*/*/specs  # It would put this folder in every library's RPATH.
	@touch $@

# Without their dependencies, these are a few megabytes of headers rather than gigabytes of libraries.
$(CONDA)/nvidia-headers/created:
	$(call from_conda_forge,--no-deps libcudnn-dev=9.10 libcublas-dev=12 \
	  $(foreach part,cudart-dev crt-dev cccl,cuda-$(part)_$(CONDA_PLATFORM)=12))
	@touch $@

$(CONDA)/linters/created:
	$(call from_conda_forge,actionlint shellcheck)
	@touch $@

.PRECIOUS: $(CONDA)/python%/created
$(CONDA)/python%/created:
	$(call from_conda_forge,python=$* 'pip>=25.1')
	@touch $@

$(CONDA)/python%/has-release: pyproject.toml $(CONDA)/python%/created
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --group release
	@touch $@

$(CONDA)/python%/has-packaging: pyproject.toml $(CONDA)/python%/created
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --group packaging
	@touch $@
