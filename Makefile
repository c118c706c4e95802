.DEFAULT_GOAL := help
.PHONY: help install demo test slow lint install-check lowest generate baseline state producers pins servers
.PHONY: bench faults chaos simulate analyst weak-model replay

PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
RUNTIME := .venv/.installed
DEV := .venv/.installed-dev

# uv is several times quicker, but only pip knows the mirrors and certificates in pip's own settings.
install = $(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python .venv -c constraints.txt -e $(1) \
	|| { echo "uv could not install it; trying pip."; $(BIN)/python -m pip install --quiet -c constraints.txt -e $(1); }

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z%-]+:.*## / { sub("%", "NAME", $$1); printf "make %-14s %s\n", $$1, $$2 }' Makefile

install: $(RUNTIME) ## Install Jitney into .venv

demo: $(RUNTIME) ## Run the support desk on its sample tickets, from fresh state
	@cd examples/support_desk && rm -rf .jitney shop.db shop.db-journal shop.db-shm shop.db-wal
	@unset JITNEY_APP JITNEY_BUS JITNEY_STORE SHOP_DB; \
	cd examples/support_desk && ../../$(BIN)/jitney run --file tickets.csv
	@printf '\nTo type jitney commands to this desk, first: source .venv/bin/activate && cd examples/support_desk\n'

test: $(DEV) ## Run all but the slow tests, in parallel; ARGS go to pytest
	$(BIN)/pytest --numprocesses 3 --dist worksteal -ra -m "not slow" $(ARGS)

slow: weak-model ## Run `weak-model`, and the tests that are too slow for CI
	$(BIN)/pytest --numprocesses 2 --dist worksteal -ra -m slow $(ARGS)

lint: $(DEV) ## Check style, types, import layers and generated code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate_wire.py --check

install-check: $(RUNTIME) ## Install a wheel and the git URL, and try them as a newcomer would
	bash scripts/check_install.sh

lowest: | $(BIN)/uv ## Install every extra at its lowest versions, and run the tests in tests/lowest.txt, or ARGS
	bash scripts/check_lowest.sh $(ARGS)

generate: $(DEV) ## Generate Python from the schemas in proto/
	$(BIN)/python scripts/generate_wire.py

baseline: ## At a release: hold later schemas to those in proto/. Needs buf
	buf breaking proto --against proto/baseline.binpb
	buf build proto --exclude-source-info --output proto/baseline.binpb

state: $(DEV) ## At a release: store its state and public surface, for later versions to be tested against
	$(BIN)/python -m scripts.store_state

producers: examples/producers/go/producer examples/producers/java/target/.built ## Build the example producers

pins: | $(BIN)/uv ## Bring constraints.txt in line with pyproject.toml; ARGS=--upgrade takes new releases
	echo uv | $(BIN)/uv pip compile pyproject.toml - --quiet --system-certs --all-extras --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt $(ARGS)

servers: $(DEV) ## Run a local Kafka and Redis until Ctrl-C
	@$(BIN)/python -m tests.support.servers $(ARGS)

bench: bench-diamond ## Measure the cost of a five-step task on each back end

bench-%: $(DEV) ## Run benchmarks/NAME.py
	$(BIN)/python -m benchmarks.$* $(ARGS)

faults: $(DEV) ## Run the crew's tests at full size: 32 MiB values, a loop blocked for 30 s, PostgreSQL too
	JITNEY_TEST_FULL_SIZE=1 $(BIN)/pytest tests/crew tests/erasure $(ARGS)

chaos: $(DEV) ## Break real processes under load, and check the promises
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: $(DEV) ## Run the supervisor through 10,000 seeded simulations
	$(BIN)/python -m tests.simulation --seeds 10000 $(ARGS)

analyst: $(DEV) ## Have SmolLM2-1.7B answer a question about a database
	$(BIN)/python -m tests.models.real 1.7B $(ARGS)

weak-model: $(DEV) ## Check that SmolLM2-135M ends cleanly within its budget
	$(BIN)/python -m tests.models.real 135M $(ARGS)

replay: $(DEV) ## Replay all 100 recorded agent runs, killing workers at random
	JITNEY_TEST_ALL_RUNS=1 $(BIN)/pytest -s --timeout 1800 tests/models/test_recorded_runs.py $(ARGS)

examples/producers/go/producer: $(wildcard examples/producers/go/*.*)
	cd $(@D) && CGO_ENABLED=0 go build -o producer . && touch producer

examples/producers/java/target/.built: $(wildcard examples/producers/java/pom.xml examples/producers/java/src/main/java/* proto/jitney/v1/*)
	mvn --batch-mode --quiet --file examples/producers/java/pom.xml && touch $@

$(BIN)/uv:
	@$(or $(PYTHON),$(error Jitney needs Python 3.11 or later, and PATH has none. Name one: make PYTHON=/path/to/python)) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv

$(RUNTIME): pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Jitney into .venv"
	@$(call install,.)
	@touch $@

$(DEV): pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Jitney and its development tools into .venv"
	@$(call install,'.[dev]')
	@touch $@ $(RUNTIME)
