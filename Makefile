.PHONY: build demo test lint bench soak

build:
	@scripts/setup.sh
	cargo build --release --locked

demo: build
	target/release/stackbeat record -o target/demo.sbt -- /usr/bin/python3 tests/workloads/busy.py
	target/release/stackbeat report target/demo.sbt

test: build
	scripts/setup.sh --tests
	cargo test --release --locked --workspace
	checks/handler-safety/run.sh
	checks/install.sh

lint:
	scripts/setup.sh --tests
	scripts/lint.sh

bench: build
	for benchmark in benches/*.sh; do "$$benchmark" || exit; done

soak: build
	scripts/setup.sh --tests
	scripts/soak.sh
