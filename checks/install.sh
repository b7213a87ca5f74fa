#!/usr/bin/env bash
# Installs the committed tree from a git URL, removes all but the binary, and records with the
# temporary directory mounted noexec.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A repository of its own, since cargo cannot fetch from a shallow clone.
git init --quiet "$scratch/source"
git archive HEAD | tar -x -C "$scratch/source"
git -C "$scratch/source" add --all
git -C "$scratch/source" -c user.name=check -c user.email= -c commit.gpgsign=false commit --quiet --message=Snapshot
# Unoptimised to save time. The preload library is optimised either way.
CARGO_PROFILE_DEV_DEBUG=0 cargo install --quiet --debug --locked --root "$scratch/installed" \
    --git "file://$scratch/source" stackbeat-cli
mkdir "$scratch/alone" "$scratch/tmp"
mv "$scratch/installed/bin/stackbeat" "$scratch/alone"
rm -rf "$scratch/source" "$scratch/installed"

cd "$scratch/alone"
export TMPDIR="$scratch/tmp"
unshare --map-root-user --mount bash -euo pipefail <<'END'
for folder in "$TMPDIR" /tmp /var/tmp /dev/shm; do
    mount -t tmpfs -o noexec none "$folder"
done
./stackbeat record -- /usr/bin/python3 -c 'sum(i * i for i in range(5_000_000))'
./stackbeat report --format folded stackbeat.sbt >folded
grep -q '^_start;.*;_PyEval_EvalFrameDefault' folded
END
echo "The installed command records on its own."
