CARGO ?= cargo
CARGO_TARGET_DIR ?= target

.PHONY: build debug run test lint generate

build:
	$(CARGO) build --locked --release

# With --workspace and --examples, dependencies get the features that they have in the tests, and so
# are built once.
debug:
	$(CARGO) build --locked --workspace --bins --examples

run: debug
	$(CARGO_TARGET_DIR)/debug/sandbox

test:
	$(CARGO) test --locked --workspace --no-fail-fast

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings

# Through a second file, so that a failed build leaves the definitions as they were.
generate: debug
	$(CARGO_TARGET_DIR)/debug/sluice crds > $(CARGO_TARGET_DIR)/crds.yaml
	mv $(CARGO_TARGET_DIR)/crds.yaml config/crd/crds.yaml
