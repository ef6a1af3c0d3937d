PYTHON ?= python3
VENV ?= .venv
# What `make run` installs. Leave out torch to skip its download and the demo networks.
EXTRAS ?= torch,pictures,charts
# On Linux, PyPI's torch brings 2.7 GB of CUDA libraries. The README says how to avoid them.
TORCH_INDEX ?=
ARGS ?=
# Which of tests/integration/test_NAME.py `make test-integrations` runs. Default: all.
SUITES ?=

# Without cached bytecode, every worker process takes seconds longer to start.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt
PINS := pyproject.toml constraints.txt
MARKED := not slow
PRETRAINED := .venv-pretrained
BIOME_VERSION := 2.6.9
BIOME := $(VENV)/biome-$(BIOME_VERSION)/node_modules/.bin/biome
comma := ,
RUN_STAMP := $(VENV)/.run-$(subst $(comma),-,$(EXTRAS))

.PHONY: run test test-slow warm lint bench bench-pretrained test-integrations test-pretrained constraints system-packages

run: $(RUN_STAMP)
	$(BIN)/whyserve serve --demo $(ARGS)

test: $(VENV)/.dev system-packages
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder -m '$(MARKED)' $(ARGS)

test-slow:
	$(MAKE) test MARKED=slow

# Compiles bytecode and tree kernels once, where each test process would otherwise do it.
warm: $(VENV)/.dev
	$(BIN)/pytest --collect-only -qq >/dev/null
	$(BIN)/python -c 'import whyserve.api.server, whyserve.jobs.worker; from whyserve.trees import *'

lint: $(VENV)/.dev $(BIOME)
	$(BIOME) ci --error-on-warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench system-packages $(if $(ARGS),,bench-pretrained)
	$(BIN)/python -m benchmarks $(ARGS)

bench-pretrained: $(PRETRAINED)/.ready
	$(PRETRAINED)/bin/python -m benchmarks pretrained sources

test-integrations: $(VENV)/.dev system-packages $(if $(SUITES),,test-slow test-pretrained)
	$(BIN)/pytest $(or $(SUITES:%=tests/integration/test_%.py),tests/integration) $(ARGS)

test-pretrained: $(PRETRAINED)/.ready
	$(PRETRAINED)/bin/pytest --noconftest tests/pretrained

constraints: $(VENV)/.created
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate -o constraints.txt pyproject.toml

system-packages:
	@sh tests/install-programs.sh

$(VENV)/.created:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "whyserve needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt uv
	touch $@

$(VENV)/.torch: constraints.txt | $(VENV)/.created
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-compile -c constraints.txt \
		$(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch
	touch $@

$(RUN_STAMP): $(PINS) $(if $(findstring torch,$(EXTRAS))$(findstring all,$(EXTRAS)),$(VENV)/.torch) | $(VENV)/.created
	$(INSTALL) -e '.$(if $(EXTRAS),[$(EXTRAS)])'
	touch $@

# The tests use torch-rechub's models and smclarify's metrics alone, and little that those require.
$(VENV)/.dev: $(PINS) $(VENV)/.torch
	$(INSTALL) -e '.[dev]'
	$(INSTALL) --no-deps torch-rechub==0.9.0 smclarify==0.5
	touch $@

# The explorer's linter and formatter. Only `make lint` needs Node.js.
$(BIOME): | $(VENV)/.created
	npm install --silent --no-save --no-package-lock --ignore-scripts \
		--prefix $(VENV)/biome-$(BIOME_VERSION) @biomejs/biome@$(BIOME_VERSION)

# DiCE would bring a second build of XGBoost.
$(VENV)/.bench: $(VENV)/.dev
	$(INSTALL) -e '.[bench]'
	$(INSTALL) --no-deps dice-ml==0.12
	touch $@

# Downloaded models. torchvision is tied to one release of torch, so they have their own.
$(PRETRAINED)/.ready: pyproject.toml | $(VENV)/.created
	$(PYTHON) -m venv $(PRETRAINED)
	$(PRETRAINED)/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile \
		$(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch==2.14.1 torchvision==0.29.1
	$(BIN)/uv pip install --quiet --python $(PRETRAINED) -e '.[text,pictures,charts]' timm lime shap psutil pytest datasets
	$(BIN)/uv pip install --quiet --python $(PRETRAINED) --no-deps context-cite==0.0.4
	touch $@
