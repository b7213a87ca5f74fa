#!/usr/bin/env bash
# Takes the committed tree along each of cargo's routes: installs the command from a git URL,
# packages every crate, and builds a new project against the git URL and against the packages.
#
# With --full, which is slow, it optimises, builds every package, and installs the command from its own.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$scratch/target CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0 CARGO_TERM_QUIET=true
if [[ ${1:-} == --full ]]; then
    profile=release verify=()
else
    # The preload library is optimised either way.
    profile=dev verify=(--no-verify)
fi

# A repository of its own, since cargo cannot fetch from a shallow clone.
git init --quiet "$scratch/source"
git archive HEAD | tar -x -C "$scratch/source"
cd "$scratch"
git -C source add --all
git -C source -c user.name=check -c user.email= -c commit.gpgsign=false commit --quiet --message=Snapshot
url=file://$scratch/source

# install_command FOLDER ARGUMENT... leaves nothing in the folder but the binary.
install_command() {
    cargo install --profile "$profile" --root installed "${@:2}"
    mkdir "$1"
    mv installed/bin/stackbeat "$1"
    rm -r installed
}

# consume FOLDER DEPENDENCY [CARGO_ARGUMENT...] runs the example as a new project.
consume() {
    cargo new --vcs none "$1"
    cp source/examples/embed.rs "$1/src/main.rs"
    echo "stackbeat = $2" >>"$1/Cargo.toml"
    printf '[profile.dev.package.%s]\nopt-level = 1\n' "$1" >>"$1/Cargo.toml"
    (cd "$1" && cargo run "${@:3}" >/dev/null)
    from-git/stackbeat report --format folded "$1/embed.sbt" >"$1/folded"
    grep -q "^_start;.*;$1::count_primes" "$1/folded"
}

install_command from-git --locked --git "$url" stackbeat-cli
consume by_git "{ git = \"$url\" }"

(cd source && cargo package --workspace --locked "${verify[@]}")
mkdir packages
patches=()
for crate in target/package/*.crate; do
    tar -x -f "$crate" -C packages
    folder=$(basename "$crate" .crate)
    patches+=(--config "patch.crates-io.${folder%-*}.path = '$scratch/packages/$folder'")
done
version=${folder##*-}
consume by_package "\"=$version\"" "${patches[@]}"
if [[ $profile == release ]]; then
    install_command from-package --path "packages/stackbeat-cli-$version" "${patches[@]}"
fi

# Each command must record with nothing beside it, and with no temporary folder to run code from.
rm -rf source packages target
mkdir tmp
for folder in from-*; do
    cd "$scratch/$folder"
    TMPDIR=$scratch/tmp unshare --map-root-user --mount bash -euo pipefail <<'END'
for folder in "$TMPDIR" /tmp /var/tmp /dev/shm; do
    mount -t tmpfs -o noexec none "$folder"
done
./stackbeat record -- /usr/bin/python3 -c 'sum(i * i for i in range(5_000_000))'
./stackbeat report --format folded stackbeat.sbt >folded
grep -q '^_start;.*;_PyEval_EvalFrameDefault' folded
END
done
echo "The installed command records on its own, and a new project builds from git and from the packages."
