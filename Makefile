# The release that the lanes are run against, pinned so that a new one cannot turn CI red.
RELEASE ?= 2026.9.6
# Every lane that needs no large download.
LANES ?= live-models live-gateway gateway-network plugins mcp-channels onboard qr doctor-switch cleanup

TEST = $(shell cargo nextest --version >/dev/null 2>&1 && echo nextest run --no-fail-fast || echo test)

.PHONY: soak run lanes smoke build test bench lint stop-engine rust

run: build
	scripts/with-engine target/release/ocdock run $(LANES) --mock --release $(RELEASE)

lanes: build
	image=$$(scripts/with-engine scripts/openwebui-image) && \
	OPENWEBUI_IMAGE=$$image scripts/with-engine target/release/ocdock all --mock --release $(RELEASE)

# A few lanes with the binary that the tests have built.
smoke: rust
	cargo test --locked --no-run --quiet
	scripts/with-engine target/debug/ocdock run live-models gateway-network plugins --mock --strict --release $(RELEASE)

build: rust
	cargo build --release --locked

test: rust
	-scripts/remote-engine install
	-scripts/registry install
	scripts/with-engine cargo $(TEST) --locked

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

rust:
	@scripts/check-rust
