# AMD's ROCm and rustup's Rust are found in their usual places even if they are not on PATH.
export PATH := $(PATH):$(or $(ROCM_PATH),/opt/rocm)/bin:$(HOME)/.cargo/bin

.PHONY: all demo test test-stacks test-workloads bench

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

all:
	cargo build --release --locked
	$(RELEASE)/hiptracer install-links $(RELEASE)

demo:
	@scripts/setup demo
	cargo build --release --locked
	@scripts/demo

test:
	@scripts/setup test
	cargo test --workspace --locked

test-stacks:
	@scripts/setup test
	@scripts/setup stacks
	@scripts/test-stacks $(TEST_ARGS)

# Other projects' tests on the virtual GPU. WORKLOADS_ARGS=--quick runs the share for CI.
test-workloads:
	@scripts/setup workloads
	cargo build --locked
	tests/workloads/run $(WORKLOADS_ARGS)

bench:
	@scripts/setup demo
	cargo build --release --locked -p hiptracer -p hiptracer-bench
	$(RELEASE)/hiptracer-bench $(BENCH_ARGS)
