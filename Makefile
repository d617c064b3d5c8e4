PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: serve test lint format bench faults stored-folder constraints

serve: .venv/.service ## Run the service on 127.0.0.1:8000; ARGS="--port 9000" passes options
	$(BIN)/modelmath serve $(ARGS)

test: lint ## Run every check; ARGS="-k conv" passes options to pytest
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/.bench ## Needs Debian's dataset-fashion-mnist and wrk; ARGS="--device cuda" trains on a GPU
	@status=0; for part in calculators latency "training $(ARGS)" "fashion_mnist $(ARGS)" sweep; do \
		echo "== $$part"; $(BIN)/python -m benchmarks.$$part || status=1; \
	done; exit $$status

faults: .venv/.dev ## Kill a service's processes 100 times while jobs run; ARGS="--seed 1" passes options
	$(BIN)/python -m benchmarks.faults $(ARGS)

stored-folder: .venv/.dev ## Write this version's data folder to tests/stored, for later versions to open
	$(BIN)/python -m tests.stored.make_folder

constraints: ## Pin what .venv holds now
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+[a-z0-9]*$$//' > constraints.txt

.venv/.service: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(INSTALL) --editable ".[onnx]"
	touch $@

.venv/.dev: .venv/.service
	$(INSTALL) --editable ".[onnx,postgres,ray,s3]" --group dev
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) --group bench
	touch $@
