PYTHON ?= python3
BIN := .venv/bin
CHECKED := nodelife tests benchmarks manifests

.PHONY: demo test test-kubelets lint soak bench chart manifests image-check pins

demo: .venv/ready ## Watch the controller work in the sandbox. ARGS=--keep leaves the sandbox up.
	$(BIN)/nodelife demo $(ARGS)

# More workers than cores: the end-to-end tests mostly wait.
test: lint ## Run the linters and all tests.
	$(BIN)/pytest --numprocesses=6 --dist=worksteal $(ARGS)

test-kubelets: .venv/ready ## As root, outside CI: run real kubelets and containers against the sandbox.
	$(BIN)/pytest --capture=no tests/kubelets/check_kubelets.py

lint: .venv/ready
	$(BIN)/ruff check $(CHECKED)
	$(BIN)/ruff format --check $(CHECKED)
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/ready ## Play 100,000 random schedules on the virtual clock.
	$(BIN)/python -m tests.simulation.soak 100000

bench: .venv/ready ## Measure speed and cost. See docs/performance.md for ARGS.
	$(BIN)/python -m benchmarks $(ARGS)

chart: .venv/ready ## Draw docs/recovery.svg from the benchmark's output.
	$(BIN)/python -m benchmarks.chart benchmarks/results.json benchmarks/upstream.json docs/recovery.svg

manifests: .venv/ready ## Generate manifests/ and the demo's CRD from the chart, and the chart's list of flags.
	$(BIN)/python -m manifests.generate

image-check: .venv/ready ## As root, with buildah and debootstrap: build the image and run it against the sandbox.
	$(BIN)/pytest --capture=no tests/shipping/check_image.py

pins: ## Pin the newest versions that pyproject.toml allows.
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet .
	build/pins/bin/pip freeze --exclude nodelife > requirements.txt
	build/pins/bin/pip install --quiet '.[demo,dev]'
	{ echo '-r requirements.txt'; build/pins/bin/pip freeze --exclude nodelife | grep -vxFf requirements.txt; } > requirements-dev.txt

.venv/ready: pyproject.toml requirements.txt requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable '.[demo,dev]'
	touch $@
