PYTHON ?= python3.14
VENV ?= .venv
DATA ?= ../shared/data
VOC ?= $(DATA)/voc-sample
BIN := $(VENV)/bin
PEERS := $(VENV)/peers
# The tests start yolocli hundreds of times, so its bytecode should be kept.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

.PHONY: demo install test test-slow test-cuda cuda lint reference bench bench-detect bench-inputs bench-video bench-track bench-convert bench-check bench-eval bench-train bench-pipelines bench-serve

demo: install ## Detect on the sample photographs, and draw the boxes into demo/.
	$(BIN)/yolocli detect samples --draw demo --force

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(PYTEST) -m 'not slow' --numprocesses auto --maxprocesses 8 --dist worksteal

# Each of these keeps the cores busy by itself, so they run one at a time.
test-slow: $(VENV)/.installed-dev $(VENV)/.installed-extras $(VENV)/.installed-openvino
	$(PYTEST) -m slow

test-cuda: $(VENV)/.installed-dev $(VENV)/.installed-extras ## The parity tests on an NVIDIA GPU. CUDA=cuda12 suits older drivers.
	$(BIN)/pip install --quiet --editable '.[$(or $(CUDA),cuda)]'
	$(BIN)/pytest -m cuda

cuda: test-cuda ## Those tests, and then the benchmark on the GPU.
	$(BIN)/python benchmarks/detect.py --gpu-peers --device cuda --scale 10 --data $(DATA) $(ARGS)

lint: $(VENV)/.installed-dev $(VENV)/.installed-extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reference: $(VENV)/.installed-dev ## Write the command and Python references again.
	$(BIN)/python scripts/write_reference.py

# VOC is a devkit folder, and DARKNET a compiled AlexeyAB darknet to compare with.
bench: bench-detect bench-inputs bench-video bench-track bench-convert bench-check bench-eval bench-train bench-pipelines bench-serve

bench-serve: $(VENV)/.installed-dev $(PEERS)/.installed
	$(BIN)/python benchmarks/serve.py --peers $(PEERS)/bin/python --data $(DATA) $(ARGS)

bench-check: install
	$(BIN)/python benchmarks/duplicates.py $(VOC)/JPEGImages $(ARGS)
	$(BIN)/python benchmarks/suspects.py $(DATA)/voc-sample

bench-train: $(VENV)/.installed-extras
	$(BIN)/python benchmarks/train.py --data $(DATA) $(if $(DARKNET),--darknet $(DARKNET))

bench-pipelines: install
	$(BIN)/python benchmarks/pipelines.py --data $(DATA) $(if $(DARKNET),--darknet $(DARKNET))

bench-eval: install
	$(BIN)/python benchmarks/evaluate.py --data $(DATA) --voc $(VOC) $(if $(DARKNET),--darknet $(DARKNET))

bench-video: install $(PEERS)/.installed
	$(BIN)/python benchmarks/video.py --peers $(PEERS)/bin/python --clip $(DATA)/video/car-detection.mp4 $(ARGS)

bench-track: install $(PEERS)-tracking/.installed
	$(BIN)/python benchmarks/track.py --peers $(PEERS)-tracking/bin/python --data $(DATA) $(ARGS)

bench-convert: install $(PEERS)/.installed
	$(BIN)/python benchmarks/convert.py --peers $(PEERS)/bin/python --voc $(VOC) $(ARGS)

bench-detect: $(VENV)/.installed-openvino $(PEERS)/.installed
	$(BIN)/python benchmarks/detect.py --peers $(PEERS)/bin/python --data $(DATA) $(if $(DARKNET),--darknet $(DARKNET)) $(ARGS)

bench-inputs: install $(PEERS)/.installed
	$(BIN)/python benchmarks/inputs.py --peers $(PEERS)/bin/python --data $(DATA) $(ARGS)

# An environment that another version of Python made lacks this file, and is made again.
$(BIN)/pip3.14:
	@$(PYTHON) -c 'import ensurepip, sys; sys.exit(sys.version_info[:2] != (3, 14))' 2>/dev/null || \
		{ echo "Install Python 3.14 with its venv module (for example: uv python install 3.14), or give its path as PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)

$(VENV)/.installed: pyproject.toml $(BIN)/pip3.14
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(BIN)/pip3.14
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-extras: pyproject.toml $(BIN)/pip3.14
	$(BIN)/pip install --quiet --editable '.[train,ray]'
	touch $@

# It brings an older NumPy, so it comes only with what needs it.
$(VENV)/.installed-openvino: pyproject.toml $(BIN)/pip3.14
	$(BIN)/pip install --quiet --editable '.[openvino]'
	touch $@

# The peers need OpenCV 4, so they get an environment of their own.
$(PEERS)/.installed: benchmarks/peers.txt $(BIN)/pip3.14
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	touch $@

# And these need the OpenCV that has windows.
$(PEERS)-tracking/.installed: benchmarks/tracking-peers.txt $(BIN)/pip3.14
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
