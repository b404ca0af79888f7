CARGO ?= cargo
CARGO_TARGET_DIR ?= target

# The end-to-end tests that also run on the oldest Kubernetes that Sluice supports.
MAIN_SCENARIOS = chart::release install:: jobs::a_job_runs kinds:: policy::preemption walk_through::

.PHONY: build dist image debug run test test-node soak bench lint lint-text generate

build:
	$(CARGO) build --locked --release

dist: build
	name=sluice-$$($(CARGO_TARGET_DIR)/release/sluice --version | cut -d' ' -f2)-linux-$$(uname -m); \
	mkdir -p $(CARGO_TARGET_DIR)/dist && \
	tar --create --gzip --file=$(CARGO_TARGET_DIR)/dist/$$name.tar.gz --owner=0 --group=0 \
		--transform="s,^,$$name/,S" LICENSE README.md charts config docs \
		--directory=$(CARGO_TARGET_DIR)/release sluice kubectl-sluice

# An OCI archive, which needs no container engine.
image: build
	release/image $(CARGO_TARGET_DIR)/release/sluice > $(CARGO_TARGET_DIR)/release/image.tar

# With --workspace and --examples, dependencies get the features that they have in the tests, and so
# are built once.
debug:
	$(CARGO) build --locked --workspace --bins --examples

# With several CLUSTERS, the first is a MultiKueue manager and the others are its workers.
run: CLUSTERS ?= 1
run: debug
	$(CARGO_TARGET_DIR)/debug/sandbox --clusters=$(CLUSTERS)

# The end-to-end tests wait for half of their time, so there are two threads to a core.
test: export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(nproc))))
test:
	$(CARGO) test --locked --workspace --no-fail-fast
	env --unset=SLUICE_SANDBOX_BIN SLUICE_SANDBOX_KUBERNETES=1.30 \
		$(CARGO) test --locked --workspace --test cluster -- $(MAIN_SCENARIOS)

# Built first, since there is no network inside. SCENARIO is a part of the names of those to run.
# The image is made as `make image` makes it, from the debug build. IMAGE names another archive to test.
test-node: export SLUICE_SANDBOX_IMAGE = $(abspath $(or $(IMAGE),$(CARGO_TARGET_DIR)/debug/image.tar))
test-node: debug
	release/image $(CARGO_TARGET_DIR)/debug/sluice > $(CARGO_TARGET_DIR)/debug/image.tar
	$(CARGO) test --locked --workspace --test node --no-run
	e2e/node/enter $(CARGO) --quiet test --frozen --workspace --test node -- \
		--format=pretty --test-threads=1 --nocapture $(SCENARIO)

soak: SEED ?= $(shell date +%s)
soak: MINUTES ?= 20
soak: SCENARIO ?= soak::
soak:
	SLUICE_SOAK_SEED=$(SEED) SLUICE_SOAK_MINUTES=$(MINUTES) \
		$(CARGO) test --locked --workspace --test cluster $(SCENARIO) -- --nocapture

# ARGS is passed on; `--help` lists what it can be.
bench: build
	$(CARGO) build --locked --release --workspace --bin bench
	SLUICE_SANDBOX_OPERATOR=$(CARGO_TARGET_DIR)/release/sluice $(CARGO_TARGET_DIR)/release/bench $(ARGS)

lint: lint-text
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --workspace --test node -- -D warnings

lint-text:
	$(CARGO) fmt --all --check
	shellcheck --external-sources --source-path=SCRIPTDIR .ci/run $$(grep -rlE '^#.*bash$$' config e2e/node release)
	npx --yes @biomejs/biome@2.3.8 lint --error-on-warnings dashboard/assets/dashboard.js
	npx --yes --package=typescript@5.9.3 tsc --noEmit --strict --allowJs --checkJs --target es2022 \
		--lib es2022,dom,dom.iterable --moduleDetection force dashboard/assets/dashboard.js

# Through a second file, so that a failed build leaves the definitions as they were.
generate: debug
	$(CARGO_TARGET_DIR)/debug/sluice crds > $(CARGO_TARGET_DIR)/crds.yaml
	mv $(CARGO_TARGET_DIR)/crds.yaml charts/sluice/files/crd/crds.yaml
	$(CARGO_TARGET_DIR)/debug/sluice crds --workload-v1beta1 > $(CARGO_TARGET_DIR)/crds.yaml
	mv $(CARGO_TARGET_DIR)/crds.yaml charts/sluice/files/workload-v1beta1/crd.yaml
	SLUICE_GENERATE=1 $(CARGO) test --locked --workspace --test cli reference::
