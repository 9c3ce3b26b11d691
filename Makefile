PYTHON ?= python3
# The newest peers need Python 3.12. The variable lets pyenv's shim find it, and is harmless elsewhere.
BENCH_PYTHON ?= PYENV_VERSION=3.12 python3.12
PACKAGE_PYTHONS ?= 3.11 3.12 3.13
VENV := .venv
BUILD := build/python
WERROR := OFF

export PATH := $(abspath $(VENV))/bin:$(PATH)
# Ninja counts the cores itself.
unexport MAKEFLAGS
# Packages are installed without bytecode, so it must be kept when they are first imported.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip -q
CPP_FILES = $(shell find cpp tests examples -name '*.cpp' -o -name '*.hpp' -o -name '*.[ch]')
FROM_SOURCE = --no-build-isolation -C build-dir=$(BUILD) -C cmake.define.NEARSHAP_WERROR=$(WERROR)
# The address sanitizer reports null pointers anyway, and checking them twice is slow to compile.
SANITIZE := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=null,vptr \
	-fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
CONFIGURE := $(BIN)/cmake -G Ninja --log-level=WARNING
SANITIZED := -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="-g1 $(SANITIZE)"
SANITIZED_C := -DCMAKE_BUILD_TYPE=Debug \
	-DCMAKE_C_FLAGS_DEBUG="-g1 $(SANITIZE) -Wall -Wextra -Wpedantic -Werror"
FIND_EIGEN = -DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')"
# A file's tests stay in one process, since they share fitted models and clusters.
PYTEST_OPTIONS := -q -n 2 --dist loadfile
CLANG ?= clang++-16
FUZZ_SECONDS ?= 300

.PHONY: demo test test-python test-cpp test-oldest test-package lint paper bench compile
.PHONY: test-clang test-aarch64 test-rust fuzz docs install-c
.PHONY: install-demo install-test install-bench install-oldest install-tools

demo: install-demo
	$(BIN)/python examples/demo.py

# Compiling overlaps with installing the dependencies, and pytest with the other checks.
test:
	$(MAKE) --no-print-directory -j2 WERROR=ON install-test
	$(MAKE) --no-print-directory -j2 -k -o install-test test-python lint test-cpp

# The workers and the compiler share the cores, so idle OpenMP threads must not spin.
test-python: install-test
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest $(PYTEST_OPTIONS)

# Those versions have wheels for Python 3.11, and not all for later ones.
test-oldest:
	$(MAKE) --no-print-directory -j2 VENV=.venv-oldest BUILD=build/oldest install-oldest
	.venv-oldest/bin/python -m pytest $(PYTEST_OPTIONS)

lint: $(VENV)/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	PYTHONPATH=python $(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Builds the core with no Python, tests it, installs it, and runs a separate project against that.
define check-core
	$(CONFIGURE) -S . -B build/cpp $(SANITIZED) -DNEARSHAP_OPENMP=$(1) -DNEARSHAP_TESTS=ON \
		-DNEARSHAP_WERROR=ON -DNEARSHAP_CLEAN_BUILD=ON -DCMAKE_INSTALL_MESSAGE=NEVER \
		$(FIND_EIGEN)
	$(BIN)/cmake --build build/cpp -- --quiet
	$(BIN)/ctest --test-dir build/cpp --output-on-failure
	rm -rf build/installed build/consumer
	$(BIN)/cmake --install build/cpp --prefix build/installed
	$(CONFIGURE) -S tests/consumer -B build/consumer $(SANITIZED) \
		-DCMAKE_PREFIX_PATH="$(abspath build/installed)"
	$(BIN)/cmake --build build/consumer -- --quiet
	$(BIN)/ctest --test-dir build/consumer --output-on-failure
endef

# Last, Python saves a Pipeline's explainer, and a program in C must print what Python printed.
test-cpp: install-test
	$(call check-core,OFF)
	$(call check-core,ON)
	$(CONFIGURE) -S examples/c -B build/consumer/c $(SANITIZED_C) \
		-DCMAKE_PREFIX_PATH="$(abspath build/installed)"
	$(BIN)/cmake --build build/consumer/c -- --quiet
	$(BIN)/python examples/c/train.py build/loans.trees > build/loans.txt
	build/consumer/c/explain build/loans.trees | diff build/loans.txt -

# The optimised C++ tests from another toolchain, in build/$(1), with the CMake options $(2).
define check-toolchain
	$(CONFIGURE) -S . -B build/$(1) -DNEARSHAP_TESTS=ON -DNEARSHAP_WERROR=ON $(FIND_EIGEN) $(2)
	$(BIN)/cmake --build build/$(1) -- --quiet
	$(BIN)/ctest --test-dir build/$(1) --output-on-failure
endef

# Needs Debian's clang-16 and libomp-16-dev.
test-clang: $(VENV)/build.stamp
	$(call check-toolchain,clang,-DCMAKE_CXX_COMPILER=$(CLANG))

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-aarch64: $(VENV)/build.stamp
	$(call check-toolchain,aarch64,--toolchain $(abspath tests/cpp/aarch64.cmake))

# Needs Debian's clang-16 and libclang-rt-16-dev. An input that fails is left in build/fuzz.
fuzz: $(VENV)/build.stamp
	$(CONFIGURE) -S tests/fuzz -B build/fuzz -DCMAKE_CXX_COMPILER=$(CLANG) $(FIND_EIGEN)
	$(BIN)/cmake --build build/fuzz --target fuzz_tree_file -- --quiet
	mkdir -p build/fuzz/corpus && cp tests/files/*.trees build/fuzz/corpus
	cd build/fuzz && ./fuzz_tree_file -max_total_time=$(FUZZ_SECONDS) -timeout=10 corpus

install-c: $(VENV)/build.stamp
	$(CONFIGURE) -S . -B build/core $(FIND_EIGEN) -DCMAKE_INSTALL_MESSAGE=NEVER
	$(BIN)/cmake --build build/core -- --quiet
	$(BIN)/cmake --install build/core --prefix build/release

# Needs rustc and pkg-config.
test-rust: install-test install-c
	$(BIN)/python examples/c/train.py build/loans.trees | cut -d ' ' -f 1,2 > build/loans.txt
	libdir=$$(PKG_CONFIG_PATH=build/release/lib/pkgconfig pkg-config --variable=libdir nearshap) \
		&& rustc --edition 2024 examples/rust/explain.rs -L $$libdir -o build/explain-rust \
		&& LD_LIBRARY_PATH=$$libdir build/explain-rust build/loans.trees | diff build/loans.txt -

test-package: $(VENV)/package.stamp
	tests/package/run $(PACKAGE_PYTHONS)

# The reference is read from the source, so nothing is compiled.
docs: $(VENV)/docs.stamp
	$(BIN)/mkdocs build --strict

paper: install-test
	$(BIN)/python -m benchmarks.paper

bench:
	$(MAKE) --no-print-directory -j2 PYTHON="$(BENCH_PYTHON)" VENV=.venv-bench BUILD=build/bench \
		install-bench
	.venv-bench/bin/python -m benchmarks
	$(MAKE) --no-print-directory install-c
	.venv-bench/bin/python -m benchmarks.embedded
	$(MAKE) --no-print-directory -j2 install-test
	$(BIN)/python -m benchmarks.networks
	$(BIN)/python -m benchmarks.gradients
	$(BIN)/python -m benchmarks.single_baseline.tabulate
	.venv-bench/bin/python -m benchmarks.single_baseline.race
	$(BIN)/python -m benchmarks.single_baseline.deletion
	$(BIN)/python -m benchmarks.context.tabulate
	$(BIN)/python -m benchmarks.context.race captum
	.venv-bench/bin/python -m benchmarks.context.race shapiq
	$(BIN)/python -m benchmarks.context.live
	$(MAKE) --no-print-directory -j2 VENV=.venv-tools BUILD=build/tools install-tools
	.venv-tools/bin/python -m benchmarks.tools

$(VENV)/build.stamp: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade "pip>=25.1"
	$(PIP) install --no-compile --group build
	touch $@

# One stamp for each dependency group in pyproject.toml.
$(VENV)/%.stamp: $(VENV)/build.stamp
	$(PIP) install --no-compile --group $*
	touch $@

# Fills the build folder, and installs nothing, so it can run while pip does.
compile: $(VENV)/build.stamp
	$(PIP) wheel $(FROM_SOURCE) --no-deps --wheel-dir $(BUILD)/wheel .

install-demo install-test install-bench install-oldest install-tools: install-%: $(VENV)/%.stamp compile
	$(PIP) install $(FROM_SOURCE) -e .
