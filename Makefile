.PHONY: build java android demo test lint bench soak

build:
	@scripts/setup.sh
	cargo build --release --locked

java: build
	java/build.sh

android:
	android/build.sh

demo: build
	target/release/stackbeat record -o target/demo.sbt -- /usr/bin/python3 tests/workloads/busy.py
	target/release/stackbeat report target/demo.sbt

test: java
	scripts/setup.sh --tests
	cargo test --release --locked --workspace --no-fail-fast
	checks/handler-safety/run.sh
	checks/install.sh
	$(foreach script,$(wildcard scripts/test-*.sh),$(script) &&) true

lint:
	scripts/setup.sh --tests
	scripts/lint.sh

# With ROWS, such as ROWS="--quick handler-32 cpu", only those rows of the table.
bench: java
	benches/table/table.py $(ROWS)
	$(if $(ROWS),,for benchmark in benches/*.sh; do "$$benchmark" || exit; done)

soak: java
	scripts/setup.sh --tests
	scripts/soak.sh
	JAVA_SOAK_SECONDS=300 cargo test --release --locked --workspace --test java churn -- --nocapture
