.PHONY: build java android dist demo demo-android demo-benchmark test test-install lint bench soak

build:
	@scripts/setup.sh
	cargo build --release --locked

java: build
	java/build.sh

android:
	android/build.sh

dist: java android
	dist/build.sh

demo: build
	target/release/stackbeat record -o target/demo.sbt -- /usr/bin/python3 tests/workloads/busy.py
	target/release/stackbeat report target/demo.sbt

demo-android: java
	@scripts/setup-art.sh --runtimes
	android/art/demo/run.sh target/demo-android.sbt

demo-benchmark: java
	java -cp target/release/stackbeat.jar java/benchmark/TextBenchmarks.java target/benchmark
	target/release/stackbeat report target/benchmark/TextBenchmarks_sort.sbt

test:
	scripts/build-tests.sh
	cargo test --release --locked --workspace --no-fail-fast
	checks/handler-safety/run.sh
	for script in scripts/test-*.sh; do "$$script" || exit; done
	checks/dist.sh
	checks/install.sh

# Slow, so `make test` runs a shorter form.
test-install:
	@scripts/setup.sh
	checks/install.sh --full

lint:
	scripts/setup.sh --tests
	scripts/lint.sh

# With ROWS, such as ROWS="--quick handler-32 cpu", only those rows of the table.
bench: java
	benches/table/table.py $(ROWS)
	$(if $(ROWS),,for benchmark in benches/*.sh; do "$$benchmark" || exit; done)

soak:
	scripts/build-tests.sh
	scripts/soak.sh
	JAVA_SOAK_SECONDS=300 cargo test --release --locked --workspace --test java churn -- --nocapture
