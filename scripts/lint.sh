#!/usr/bin/env bash
# lint.sh [--fix] [PART...] runs the formatters' checks and the linters, by default of all languages:
# rust, shell, python, web, java, c or go. With --fix, it formats Rust, Python and the page first.
#
# The tests compile their own C, C++ and Java with warnings as errors.
source "$(dirname "$0")/../android/toolchain.sh"
cd "$project"
PATH=$project/target/tools/node_modules/.bin:$project/target/tools/python/bin:$PATH

check=(--check)
[[ ${1:-} != --fix ]] || { check=() && shift; }

part_rust() {
    cargo fmt --all "${check[@]}"
    cargo fmt --manifest-path checks/Cargo.toml --all "${check[@]}"
    # No workspace holds these.
    rustfmt --edition 2024 "${check[@]}" benches/{labels/switch,table/pprof-rs/lib}.rs tests/native_programs/programs/panics.rs
    cargo clippy --locked --release --workspace --all-targets -- -D warnings
    # --all-targets leaves out the suites that run only when named.
    cargo clippy --locked --release --workspace --test '*' -- -D warnings
    cargo clippy --locked --release --manifest-path checks/Cargo.toml --target-dir target/checks -- -D warnings
    RUSTDOCFLAGS='-D warnings' cargo doc --locked --release --no-deps --package=stackbeat{,-engine,-launch,-sampler,-format}
}

part_shell() { git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck; }

part_python() {
    local folders=(benches checks cli/tests/readers tests/native_programs/programs/move_headers.py tests/services/programs)
    ruff format --no-cache "${check[@]}" "${folders[@]}"
    ruff check --no-cache "${folders[@]}"
}

part_web() {
    cd cli
    ((${#check[@]})) || biome check --write
    biome ci --error-on-warnings
    tsc --project src/page
}

part_java() {
    make_scratch
    javac -Xlint:all -Werror -sourcepath java/src -d "$scratch/jvm" benches/*.java java/benchmark/*.java
    # All that runs on Android, with nothing but Android's own API. Unlike a newer SDK's jar, Debian's
    # refuses what the oldest devices lack.
    jar=$(debian_android_jar)
    mapfile -t sources < <(git ls-files {java/src,java/benchmark,android/{aar,sample,device}}'/*.java')
    javac -source 8 -target 8 -Xlint:all,-options -Werror -bootclasspath "$jar" -d "$scratch/android" \
        android/art/LambdaMetafactory.java "${sources[@]}"
}

part_c() { cc -fsyntax-only -Wall -Wextra -Werror -Iinclude -Itests/workloads benches/table/*.c; }

part_go() {
    git ls-files -z '*.go' | xargs -0 gofmt -d | diff /dev/null -
    for module in $(git ls-files '*/go.mod'); do
        (cd "${module%/*}" && CGO_LDFLAGS=-Wl,--unresolved-symbols=ignore-in-object-files go vet .)
    done
}

setup lint
(($#)) || set -- shell python web java c go rust
for part in "$@"; do run_part "$part"; done
