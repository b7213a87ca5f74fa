#!/usr/bin/env bash
# setup.sh PART installs what is missing for one purpose. Debian's packages go to the system, which
# needs root or sudo, and the rest to target/ or to the user's cache folder.
#
#   build, java    what `make` and `make java` need
#   demo           what `make demo` needs
#   tests          what `make test` needs
#     servers      of that, PostgreSQL, nginx and Redis, which are unpacked and not installed
#   all            what `make test-all` needs: that, scripts/setup-art.sh, and these four
#     node         Node.js, Chromium, Firefox, and the readers of our exports that run on those
#     cross        compilers, Rust's libraries and emulators for Android and Arm
#     old-glibc    the oldest glibc that we support
#     dist         the build tools that the distribution's files are for
#   lint           what `make lint` needs
#
#   debian [PROGRAM:]PACKAGE...         these packages, but none whose PROGRAM is on the path
#   arm64-jdk RELEASE SUITE             that JDK for arm64, from that release of Debian
#   conda FOLDER [--no-deps] SPEC...    these packages of conda-forge
source "$(dirname "$0")/../android/toolchain.sh"
cd "$project"
tools=$project/target/tools readers=cli/tests/readers

part_debian() {
    local entry missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    for entry in "$@"; do
        [[ $entry == *:* ]] && command -v "${entry%:*}" >/dev/null && continue
        [[ $(dpkg-query -W -f '${Status}' "${entry#*:}" 2>/dev/null) == *'ok installed'* ]] || missing+=("${entry#*:}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This is not a Debian system. Make sure that it has the equivalents of: ${missing[*]}" >&2
        return
    fi

    local advice=$'Run this as root, and then try again:\n'"    apt-get update && apt-get install ${missing[*]}"
    echo "Installing with apt-get, which needs root: ${missing[*]}" >&2
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "You are not root, and there is no sudo. $advice"
        sudo true || fail "sudo refused. $advice"
        apt=(sudo "${apt[@]}")
    fi
    local install=("${apt[@]}" install -y --no-install-recommends "${missing[@]}")
    # The lists of packages are slow to fetch, and most often an earlier step has fetched them.
    "${install[@]}" &>/dev/null || { "${apt[@]}" update && "${install[@]}" >/dev/null; } || fail "apt-get failed. $advice"
}

pip_install() {
    python3 -m pip --version &>/dev/null || part_debian python3-pip
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --target "$@"
}

# Debian has no conda client, so this uses rattler, the conda project's own library.
install_from_conda_forge() {
    once "$tools/rattler" pip_install . py-rattler==0.28.0
    PYTHONPATH=$tools/rattler python3 - "$@" <<'END'
import asyncio, os, sys, rattler

async def install(specs, with_dependencies):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    named = [spec.split("=")[0] for spec in specs]
    records = [record for record in records if with_dependencies or record.name.normalized in named]
    await rattler.install(records, os.getcwd(), show_progress=False)

asyncio.run(install([spec for spec in sys.argv[1:] if spec != "--no-deps"], "--no-deps" not in sys.argv))
# pyo3-async-runtimes cannot stop rattler's threads, which now and then crash Python as it shuts down.
os._exit(0)
END
}

part_conda() { once "$(realpath -m "$1")" install_from_conda_forge "${@:2}"; }

part_build() {
    command -v cargo >/dev/null || fail "Stackbeat needs Rust: install it with rustup, from https://rustup.rs"
    # cargo needs the certificates to fetch crates.
    part_debian ca-certificates gcc libc6-dev python3
}

part_demo() { part_debian libsqlite3-dev libc6-dbg; }

part_java() { part_debian javac:default-jdk-headless; }

# The tests of timed calls build Lua with hooks.
fetch_lua() {
    cat >Cargo.toml <<'END'
package = { name = "fetch", edition = "2024" }
lib.path = "none.rs"
dependencies.lua-src = "=551.1.1"
[workspace]
END
    cargo vendor --quiet --respect-source-config vendor >/dev/null
    mv vendor/lua-src/lua-* .
    rm -r Cargo.* vendor
}

# Installing a server would start it, and enable it for every boot. So these are only unpacked.
unpack_servers() {
    local release packages package libraries
    apt-cache show postgresql &>/dev/null || fail "apt has no lists of packages. Run apt-get update as root, and then try again."
    release=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
    packages=(nginx redis-server redis-tools "postgresql-$release" "postgresql-client-$release")
    apt-get -qq -o APT::Sandbox::User=root download "${packages[@]}"
    for package in *.deb; do dpkg-deb --extract "$package" .; done
    rm ./*.deb
    mapfile -t libraries < <(apt-cache depends "${packages[@]}" | sed -n 's/.*Depends: \(lib.*\)/\1/p' | sort -u)
    part_debian "${libraries[@]}" tzdata
    mkdir bin
    ln -sr usr/sbin/nginx usr/lib/postgresql/*/bin/* bin
    # Redis goes by the name that it is started under.
    ln -s ../usr/bin/redis-{server,cli,benchmark} bin
}

# They go to the cache folder, since tests run them as an ordinary user.
part_servers() {
    part_debian ab:apache2-utils libsystemd0 setpriv:util-linux ps:procps
    once "$cache/servers" unpack_servers
}

part_tests() {
    part_build
    # Compilers, the programs that are profiled, other people's tools that ours are compared with, and
    # Debian's parts of Android, for its signal chain and for real unwind tables, dex files and APKs.
    part_debian clang g++ go:golang-go javac:default-jdk-headless libc6-dbg libclang-rt-dev ld.lld:lld make mold \
        bc bzip2 curl debuginfod dwz gawk git:git ip:iproute2 jq libssl3 lua5.4 mount openssl perl ruby script:bsdutils sqlite3 tcl util-linux \
        xz-utils zip:zip zsh zstd binutils callgrind_annotate:valgrind llvm-addr2line:llvm \
        android-libart dexdump libsmali-java zipalign
    part_debian libtomcat9-java
    part_demo
    part_servers
    install_from_pip
    once "$tools/lua-src" fetch_lua
    # Debian has one JDK, and each of these lays out its frames or threads in its own way.
    for release in 8 21 25; do part_conda "$tools/jdk$release" --no-deps "openjdk=$release"; done
}

# Debian 12 has too old a Node.js.
install_node() {
    command -v npm >/dev/null && node -e 'process.exit(+(parseInt(process.versions.node) < 20))' && return
    echo "Installing Node.js from conda-forge into $tools/node" >&2
    part_conda "$tools/node" nodejs=22
    # Its other programs, such as openssl, would hide the system's.
    mkdir -p "$tools/bin"
    ln -sf ../node/bin/{node,npm} "$tools/bin"
    hash -r
}

# Other people's readers of our exports, and linters. A copy of the list says which list was installed.
install_from_pip() {
    cmp -s {"$readers","$tools/python"}/requirements.txt && return
    rm -rf "$tools/python"
    pip_install "$tools/python" -r "$readers/requirements.txt"
    cp "$readers/requirements.txt" "$tools/python"
}

install_from_npm() {
    install_node
    cmp -s {"$readers","$tools/node_modules"}/package-lock.json && return
    install -D -m 644 -t "$tools" "$readers"/package{,-lock}.json
    npm ci --prefix "$tools" --ignore-scripts --loglevel=error
    cp "$readers/package-lock.json" "$tools/node_modules"
}

part_node() {
    part_debian "${CHROMIUM:-chromium}:chromium" "${FIREFOX:-firefox-esr}:firefox-esr"
    install_from_npm
}

part_cross() {
    packages=(aapt android-framework-res clang g++-arm-linux-gnueabihf lld qemu-user-static unzip)
    [[ $(uname -m) == aarch64 ]] || packages+=(g++-aarch64-linux-gnu)
    part_debian "${packages[@]}"
    use_rust_with "${android_targets[@]}" aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf src
}

# A JVM for qemu with virtual threads, and the libraries that it needs, which are newer than Debian 12's.
fetch_arm64_jdk() {
    source "$project/android/art/debian.sh"
    local debian_architecture=arm64 link packages=("openjdk-$1-jre-headless" libc6 libgcc-s1 libstdc++6 zlib1g)
    open_debian "deb $2"
    unpack_packages . "${packages[@]}"
    rm -r apt
    [[ -e lib ]] || ln -s usr/lib lib
    ln -s "usr/lib/jvm/java-$1-openjdk-arm64" jdk
    # Its settings are links into /etc.
    find usr/lib/jvm -lname '/*' | while read -r link; do ln -sfnr ".$(readlink "$link")" "$link"; done
}

part_arm64-jdk() { once "$tools/arm64-jdk$1" fetch_arm64_jdk "$@"; }

part_old-glibc() {
    local prefix=$project/target/old-glibc/system machine
    machine=$(uname -m)
    part_conda "$prefix" "sysroot_linux-${machine/x86_64/64}=2.28" libgcc=14
    # The system's libgcc needs a newer glibc.
    cp --update "$prefix/lib/libgcc_s.so.1" "$prefix/$machine-conda-linux-gnu/sysroot/lib64"
}

part_dist() { part_debian cmake:cmake pkg-config:pkgconf; }

part_all() {
    scripts/setup-art.sh
    for part in tests cross node old-glibc dist; do run_part "$part"; done
}

part_lint() {
    part_build
    part_debian git:git go:golang-go javac:default-jdk-headless shellcheck
    cargo clippy --version &>/dev/null || rustup component add clippy
    cargo fmt --version &>/dev/null || rustup component add rustfmt
    install_from_pip
    install_from_npm
}

run_part "$@"
