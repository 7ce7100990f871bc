# Each target does its own set-up, in a virtual environment.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard csrc/*.* csrc/loops/*)

.PHONY: demo docs test test-oldest lint bench bench-quick bench-tiny sanitize install-check clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $(VENV)/.runtime $@

demo: $(VENV)/.runtime
	$(BIN)/fastgabor demo

# Tests run side by side. BLAS's idle threads spin, and would starve the other processes.
PYTEST = OPENBLAS_NUM_THREADS=1 $(1)/bin/python -m pytest -q -n auto --maxprocesses=4 --dist=worksteal
test: $(VENV)/.dev
	$(call PYTEST,$(VENV))

# The tests, with the oldest versions that pyproject.toml allows for fastgabor and its users' extras.
# uv works out which those are. The tools for testing are the newest that fit beside them.
OLDEST := $(VENV)/oldest
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip compile pyproject.toml --quiet --python $(OLDEST)/bin/python \
		$(addprefix --extra=,dask detect heic parquet plot) --resolution lowest-direct --no-deps \
		--output-file $(OLDEST)/versions.txt
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python \
		--constraint $(OLDEST)/versions.txt --editable ".[dev]"
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/kernels $(call PYTEST,$(OLDEST))

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site, in build/docs. It starts afresh, since running the examples is their test.
docs: $(VENV)/.dev
	rm -rf build/docs docs/gallery docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

# Plain installs of the last release and of this checkout, for the rows that race them.
RELEASE := b2c4739
$(VENV)/released-$(RELEASE)/.ready:
	$(PYTHON) -m venv --clear $(@D)
	git archive --prefix=source/ $(RELEASE) | tar -x -C $(@D)
	$(@D)/bin/python -m pip install --quiet "$(@D)/source[detect]"
	touch $@

$(VENV)/plain/.ready: $(SOURCES) $(shell find fastgabor -name '*.py')
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet ".[detect]"
	touch $@

# Both fail if a row is below its floor. BENCH adds options, such as --floors=set or -k texture.
RACE = $(BIN)/python -m pytest -q bench --benchmark-quiet \
	--released=$(VENV)/released-$(RELEASE)/bin/python --plain=$(VENV)/plain/bin/python
bench: $(VENV)/.dev $(VENV)/released-$(RELEASE)/.ready $(VENV)/plain/.ready
	$(RACE) $(BENCH)

bench-quick: $(VENV)/.dev $(VENV)/released-$(RELEASE)/.ready $(VENV)/plain/.ready
	$(RACE) -m quick --sweep-cases=20 $(BENCH)

# Every benchmark once, small and untimed, to show that it still runs and that its sides agree.
bench-tiny: $(VENV)/.dev
	$(call PYTEST,$(VENV)) bench --tiny --benchmark-disable

# The property tests over csrc, on a copy of the package built with AddressSanitizer and UBSan.
# It needs GCC on Linux.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := features filtering images/test_gray.py images/test_images.py \
	matching/test_matching_kernels.py patterns/test_patterns.py runtime/test_core.py
sanitize: $(VENV)/.dev
	rm -rf build/sanitize
	CC=gcc CFLAGS="$(SANITIZE)" LDFLAGS="$(SANITIZE)" $(BIN)/python setup.py --quiet build \
		--build-lib build/sanitize --build-temp build/sanitize/objects
	cd build/sanitize && export ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" && \
		$(abspath $(BIN))/python -c "import fastgabor._core as c; assert 'sanitize' in c.__file__" && \
		$(abspath $(BIN))/python -m pytest -q -s $(SANITIZED:%=$(abspath tests)/%)

# INSTALLS may name some of: wheel sdist git no-compiler
install-check:
	PYTHON=$(PYTHON) sh .ci/install-check $(INSTALLS)

clean:
	rm -rf $(VENV) build dist *.egg-info fastgabor/_core*.so
