# shellcheck shell=bash
# To be sourced. Downloads from any Debian release, without root and apart from the system's apt state.

# open_debian "TYPE SUITE"... fetches these lists into ./apt, from the mirror that the system uses.
# They are for amd64, unless `debian_architecture` names another.
open_debian() {
    local mirror=${STACKBEAT_DEBIAN_MIRROR:-} list release
    local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    if [[ -z $mirror ]] && grep -sqx ID=debian /etc/os-release; then
        release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
        mirror=$(apt-get indextargets --no-release-info --format "\$(REPO_URI)" "Release: $release" | sed -n 1p)
    fi
    if [[ -z $mirror || ! -e $keyring ]] || ! command -v apt-get >/dev/null; then
        echo "This needs apt-get, debian-archive-keyring and a Debian mirror: name one in STACKBEAT_DEBIAN_MIRROR." >&2
        return 1
    fi
    apt_state=$PWD/apt
    mkdir -p "$apt_state"/{parts,lists/partial,cache}
    touch "$apt_state/status"
    for list in "$@"; do
        echo "${list% *} [signed-by=$keyring arch=${debian_architecture:-amd64}] $mirror ${list#* } main"
    done >"$apt_state/sources.list"
    debian update --error-on=any
}

# Takes apt-get's arguments.
debian() {
    apt-get -qq -o Dir::Etc::SourceList="$apt_state/sources.list" -o Dir::Etc::SourceParts="$apt_state/parts" \
        -o Dir::State::Lists="$apt_state/lists" -o Dir::State::Status="$apt_state/status" \
        -o Dir::Cache="$apt_state/cache" -o Dir::Cache::pkgcache=pkgcache.bin -o APT::Sandbox::User=root \
        -o APT::Architecture="${debian_architecture:-amd64}" -o Acquire::Languages=none -o Acquire::Retries=3 \
        -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false "$@"
}

# unpack_packages FOLDER PACKAGE/SUITE...
unpack_packages() (
    local folder=$PWD/$1 package
    shift
    mkdir -p "$folder/packages"
    cd "$folder/packages" || exit
    debian download "$@"
    for package in *.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
    rm -r "$folder/packages"
)
