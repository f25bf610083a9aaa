PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The release that the published figures come from. `make run TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0

# With a GPU, the extra that has the CuPy for torch's own CUDA.
CUPY_EXTRA := import torch; cuda = torch.cuda.is_available() and torch.version.cuda; \
	print("[cuda" + cuda.split(".")[0] + "]" if cuda else "")

# pip would take minutes to compile every module. Python compiles and keeps those in use.
export PYTHONDONTWRITEBYTECODE :=

.PHONY: run test pytest gpu lint format wheels

run: $(VENV)/.installed
	$(BIN)/neural-doom transfer $(ARGS)

test: $(VENV)/.installed-dev
	$(MAKE) --jobs 2 lint pytest

# Tiny networks gain little from a second thread, so the cores take a test file each.
pytest: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

gpu: $(VENV)/.installed-dev
	PYTHON=$(BIN)/python tests/gpu.sh

# mypy cannot follow pyproject.toml's package-dir, so links show it the installed layout.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VENV)/layout/neural_doom_env
	ln -sf "$(CURDIR)/agents" "$(CURDIR)/checkpoints" $(VENV)/layout/neural_doom_env/
	MYPYPATH=$(VENV)/layout $(BIN)/mypy -p neural_doom_env -p neural_doom_env.agents

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# For an offline GPU machine, whose Python and platform need not be this one's.
GPU_PYTHON ?= 3.12
GPU_PLATFORM ?= x86_64
wheels:
	rm -rf wheels
	$(PYTHON) -m pip download --quiet --no-deps --only-binary :all: --dest wheels \
		--python-version $(GPU_PYTHON) --platform manylinux_2_28_$(GPU_PLATFORM) \
		--platform manylinux2014_$(GPU_PLATFORM) --requirement tests/gpu-requirements.txt

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile "$(TORCH)"
	$(BIN)/pip install --quiet --no-compile --editable ".$$($(BIN)/python -W ignore -c '$(CUPY_EXTRA)')"
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@
