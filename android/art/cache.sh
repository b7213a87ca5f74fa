# shellcheck shell=bash
# To be sourced. Builds things once, and keeps them in the user's cache folder.

shopt -s inherit_errexit

# Tests run apps under an app's user id, which cannot look into root's home.
if ((EUID == 0)); then
    cache=/var/cache/stackbeat
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/stackbeat
fi
export cache

# Prints a short hash of its input.
stamp() {
    sha256sum | cut -c 1-16
}

# once FOLDER COMMAND... runs the command in a new FOLDER, unless an earlier call finished there.
# A second caller waits for the first, and what an interrupted call left is thrown away.
once() (
    local folder=$1
    shift
    [[ ! -e $folder/complete ]] || exit 0
    umask 022
    mkdir -p "$(dirname "$folder")"
    exec 9>"$folder.lock"
    flock 9
    [[ ! -e $folder/complete ]] || exit 0
    rm -rf "$folder"
    mkdir "$folder"
    cd "$folder" || exit
    "$@" >&2
    touch "$folder/complete"
)
