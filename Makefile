BIN := .venv/bin
# The lab needs Python 3.11 or later, which Debian has from release 12.
PYTHON ?= python3
# The tests that need a program which only `make test` installs.
NEEDS_TOOLS := tests/lab tests/chart tests/kube/test_kubeconfig.py tests/cli/test_price_script.py \
	tests/probes/test_ceph_access.py tests/probes/test_fio.py tests/probes/test_proxmox.py \
	tests/probes/test_vsphere.py

.PHONY: demo lab picture check test test-long lint mutants bench manifests lock clean

demo: $(BIN)/storage-proximity ## Show the four tiers and two migrations in the lab
	@$(BIN)/python -m lab.install demo
	@$(BIN)/python -m lab.demo

lab: $(BIN)/storage-proximity ## The demo, then keep the lab up to play with
	@$(BIN)/python -m lab.install demo
	@$(BIN)/python -m lab.demo --keep

picture: $(BIN)/storage-proximity ## The demo, and the README's pictures of it
	@$(BIN)/python -m lab.install demo
	@$(BIN)/python -m lab.demo --picture

check: lint ## Lint, unit tests and the simulator; needs no root and no lab
	$(BIN)/pytest --numprocesses=2 -q --durations=0 --durations-min=10 $(addprefix --ignore=,$(NEEDS_TOOLS))

test: lint ## All of check, and the lab's tests but for the long ones; ARGS goes to pytest
	@$(BIN)/python -m lab.install test
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder -m 'not long' $(ARGS)

test-long: $(BIN)/storage-proximity ## Each file that has a long test, whole and by itself
	@$(BIN)/python -m lab.install test
	$(BIN)/pytest $$(grep -rl --include='*.py' mark.long tests/lab | sort) $(ARGS)

lint: $(BIN)/storage-proximity
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mutants: $(BIN)/storage-proximity ## Break the rules and the schedulers, and list what their tests miss
	$(BIN)/mutmut run
	$(BIN)/mutmut results

bench: $(BIN)/storage-proximity ## The figures of docs/performance.md; ARGS names the parts to run
	@$(BIN)/python -m lab.install test
	$(BIN)/python -m benchmarks $(ARGS)

manifests: $(BIN)/storage-proximity ## Write the chart's schema from the config's, and render manifests/plain
	@$(BIN)/python -m lab.install demo
	$(BIN)/python -m lab.plain

lock: ## Pin the newest dependencies; needs uv
	uv pip compile -q --no-header --no-annotate --python-version 3.11 --extra vsphere pyproject.toml -o requirements.txt
	uv pip compile -q --no-header --no-annotate --python-version 3.11 --extra vsphere --group dev pyproject.toml \
		-c requirements.txt -o requirements-dev.txt

clean:
	rm -rf .venv .cache .mutants dist

$(BIN)/storage-proximity: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { echo "Installing from Debian: python3-venv"; \
		apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv >/dev/null; }
	@echo "Installing the project and its pinned Python packages into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -q -r requirements-dev.txt
	@$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	@touch $@
