PYTHON ?= python3
BIN := .venv/bin
export AWS_EC2_METADATA_DISABLED := true
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: install demo test test-slow lint bench pins reference

install: .venv/installed

# uv installs in seconds. Bytecode is compiled now, since some machines never write it and then import slowly.
.venv/installed: pyproject.toml constraints.txt
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv ..." >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable ".[dev]"
	@$(BIN)/python -m compileall -q lakegate ingest_assets resources
	@touch $@

demo: install
	$(BIN)/lakegate load shop --yes
	@echo
	@$(BIN)/lakegate sql "SELECT product, sum(quantity * unit_price) AS revenue \
	  FROM raw.shop.orders JOIN raw.shop.products USING (sku) GROUP BY ALL ORDER BY revenue DESC"

# Three workers, since on two cores the tests also wait for the disk and for daemons.
test: install
	$(BIN)/pytest -q -n 3 -m "not slow and not services"

test-slow: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable ".[dev,ci]"
	$(BIN)/pytest -q -n 3 --dist loadgroup --durations 10 -m "slow or services"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry lakegate ingest_assets resources

bench: install
	$(BIN)/python -m compileall -q lakegate
	$(BIN)/python -m benchmarks.race $(WORK)

reference: install
	$(BIN)/python -m lakegate.contracts.schema
	$(BIN)/python -m docs.make_reference

pins: install
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate --python $(BIN)/python pyproject.toml -o constraints.txt
