BIN := .venv/bin
UV := .uv/bin/uv
RUNNABLE := .venv/.runnable
READY := .venv/.ready
INSTALL := $(UV) pip install --quiet --compile-bytecode --only-binary :all: --python $(BIN)/python --constraint constraints.txt

.PHONY: setup torch demo test lint format protos lock

setup: $(READY)

# Any Python can install uv, which then finds or fetches the one in .python-version.
$(UV):
	python3 -m venv .uv
	.uv/bin/pip install --quiet --only-binary :all: --constraint constraints.txt uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

$(RUNNABLE): .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) --editable .
	touch $@

$(READY): $(RUNNABLE)
	$(INSTALL) --editable '.[cluster,dev]'
	touch $@

# The device check's tests need PyTorch, which is too large for every set-up.
torch: $(READY)
	$(INSTALL) --editable '.[check]'

demo: $(RUNNABLE)
	$(BIN)/npuscope demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --quiet $(PYTEST_ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	scripts/generate-protos --check

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

protos: $(READY)
	scripts/generate-protos

lock: | $(UV)
	$(UV) pip compile --quiet --no-header --no-annotate --upgrade --all-extras --only-binary :all: \
		--python-version $(file < .python-version) pyproject.toml --output-file constraints.txt
