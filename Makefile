# The release that the lanes are run against, pinned so that a new one cannot turn CI red.
RELEASE ?= 2026.9.6
# Every lane that needs no large download.
LANES ?= plugins live-gateway doctor-switch mcp-channels onboard live-models gateway-network qr cleanup
# More flags for `run` and `lanes`, such as FLAGS="-j 1".
FLAGS ?=

TEST = $(shell cargo nextest --version >/dev/null 2>&1 && echo nextest run --no-fail-fast || echo test)

# The tests of what an engine's image store does in a way of its own.
STORE_TESTS = stage:: context:: images:: registry:: builds:: setup::
# These need a privileged container, which Docker 20.10 cannot start on a machine that lacks any capability.
PRIVILEGED_TESTS = nested::

# From another folder, as this one has a pack of its own in .ocdock/ and the built-in one is meant.
MOCKED = -C target --mock --release $(RELEASE) $(FLAGS)

.PHONY: run lanes smoke build test test-containerd test-cluster soak bench lint stop-engine rust

run: rust
	scripts/run-lanes run $(LANES) $(MOCKED)

lanes: rust
	image=$$(scripts/with-engine scripts/openwebui-image) && \
	OPENWEBUI_IMAGE=$$image scripts/run-lanes all $(MOCKED)

# A few lanes with the binary that the tests have built.
smoke: rust
	cargo test --locked --no-run --quiet
	scripts/with-engine scripts/as-stranger target/debug/ocdock run live-models gateway-network plugins --strict $(MOCKED)

build: rust
	cargo build --release --locked

test: rust
	-scripts/remote-engine install
	-scripts/registry install
	scripts/with-engine cargo $(TEST) --locked -- --skip $(PRIVILEGED_TESTS)
	$(MAKE) test-containerd

test-containerd: rust
	DOCKER_HOST=$$(scripts/containerd-engine start) && export DOCKER_HOST && \
	scripts/test-image && scripts/engine-image && cargo $(TEST) --locked -- $(STORE_TESTS) $(PRIVILEGED_TESTS)

# CI runs it with FORM=short.
test-cluster: rust
	cargo test --locked --no-run --quiet
	scripts/with-engine scripts/cluster with scripts/test-cluster $(FORM)

# Such as `make bench BENCH="unchanged edited --repeats 9"`.
bench: build
	scripts/bench $(BENCH)

# `make test` runs a few rounds of this.
soak: rust
	OCDOCK_SOAK_ROUNDS=200 scripts/with-engine cargo test --locked --test e2e soak:: -- --nocapture

lint: rust
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	scripts/lint

stop-engine:
	scripts/engine stop
	scripts/containerd-engine stop

rust:
	@scripts/check-rust
