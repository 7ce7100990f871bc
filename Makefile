# Each target does its own set-up, in a virtual environment.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
export VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard csrc/*.* csrc/loops/*)

.PHONY: demo test setup test-oldest test-newest test-windows test-arm lint docs \
	bench bench-quick bench-tiny sanitize install-check clean

demo test setup:
	@$(PYTHON) run.py $@

# The tests, with the oldest versions that fastgabor and its users' extras allow.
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
	touch $(OLDEST)/.dev
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/kernels VENV=$(OLDEST) $(PYTHON) run.py test

# $(call EXCHANGE,PYTHON) has that Python and .venv's each open the models of every platform so far.
EXCHANGE = for python in $(BIN)/python $(1) $(BIN)/python; do \
	$$python platforms/exchange.py $(VENV)/exchange || exit; done

# The tests on the newest Python, with the newest release of each dependency, even past our caps.
NEWEST_PYTHON ?= python3.15
NEWEST := $(VENV)/newest
test-newest: setup
	rm -rf $(NEWEST)
	VENV=$(NEWEST) $(NEWEST_PYTHON) run.py setup
	$(NEWEST)/bin/python -m pip install --quiet --upgrade llvmlite numba pillow scikit-learn tifffile
	VENV=$(NEWEST) $(NEWEST_PYTHON) run.py test
	$(call EXCHANGE,$(NEWEST)/bin/python)

# The tests on a Windows Python, under Wine.
test-windows: setup
	sh platforms/wine.sh $(VENV)/windows
	OPENBLAS_NUM_THREADS=1 $(VENV)/windows/python -m pytest -q -n 2 --dist=worksteal
	$(call EXCHANGE,$(VENV)/windows/python)

# On an ARM Python under QEMU: the tests that hold vector code against its twins, and that open
# stored models. The rest would take hours.
ON_ARM := filtering/test_engines.py filtering/test_pools.py filtering/test_energy.py \
	images/test_gray.py matching/test_matching_kernels.py patterns/test_patterns.py \
	runtime/test_core.py runtime/test_simd.py storage/test_model_file.py
ON_ARM_NAMED := match or smoothed or basis_serves or writes_past or test_simd or still_open
test-arm: setup
	PYTHON=$(abspath $(BIN))/python sh platforms/arm.sh $(VENV)/arm
	$(VENV)/arm/python -m pytest -q $(ON_ARM:%=tests/%) \
		-k "($(ON_ARM_NAMED)) and not thin_images"
	$(call EXCHANGE,$(VENV)/arm/python)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site, in build/docs. It starts afresh, since running the examples is their test.
docs: setup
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
bench: setup $(VENV)/released-$(RELEASE)/.ready $(VENV)/plain/.ready
	$(RACE) $(BENCH)

bench-quick: setup $(VENV)/released-$(RELEASE)/.ready $(VENV)/plain/.ready
	$(RACE) -m quick --sweep-cases=20 $(BENCH)

# Every benchmark once, small and untimed, to show that it still runs and that its sides agree.
bench-tiny: setup
	$(PYTHON) run.py test bench --tiny --benchmark-disable

# The property tests over csrc, on a copy of the package built with AddressSanitizer and UBSan.
# It needs GCC on Linux.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := features filtering images/test_gray.py images/test_images.py \
	matching/test_matching_kernels.py patterns/test_patterns.py runtime/test_core.py
sanitize: setup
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
