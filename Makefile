.PHONY: build java android dist demo demo-android demo-benchmark test test-all test-install lint bench soak

build:
	@scripts/setup.sh build
	cargo build --release --locked

java: build
	java/build.sh

android:
	android/build.sh

dist: java android
	dist/build.sh

demo: build
	@scripts/setup.sh demo
	@examples/demo/run.sh target/demo

demo-android: java
	@scripts/setup-art.sh --runtimes
	android/art/demo/run.sh target/demo-android.sbt

demo-benchmark: java
	java -cp target/release/stackbeat.jar java/benchmark/TextBenchmarks.java target/benchmark
	target/release/stackbeat report target/benchmark/TextBenchmarks_sort.sbt

test:
	scripts/test.sh build
	scripts/test.sh core

test-all:
	scripts/test.sh all

# Slow, so `make test-all` runs a shorter form.
test-install:
	checks/packages.sh install --full

lint:
	scripts/lint.sh

# With ROWS, such as ROWS="--quick handler-32 cpu", only those rows of the table.
bench: java
	benches/table/table.py $(ROWS)
	$(if $(ROWS),,benches/run.sh)

soak:
	scripts/test.sh build
	scripts/soak.sh
	JAVA_SOAK_SECONDS=300 cargo test --release --locked --workspace --test java churn -- --nocapture
