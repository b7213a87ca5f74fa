#!/usr/bin/env bash
# Packs target/release as `make dist` does, and builds C and Java programs against the result,
# outside the checkout. Each program's profile is read by the command in the archive.
set -euo pipefail
cd "$(dirname "$0")/.."
dist/build.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r target/dist/maven examples/{embed.c,Example.java} checks/consumer/CMakeLists.txt "$scratch"
mkdir "$scratch/prefix"
tar -x --strip-components=1 -f target/dist/*.tar.gz -C "$scratch/prefix"
cd "$scratch"
prefix=$scratch/prefix

fail() {
    echo "$*" >&2
    exit 1
}

# profiles TRACE STACK COMMAND...
profiles() {
    rm -f "$1"
    timeout 120 "${@:3}" >/dev/null
    "$prefix/bin/stackbeat" report --format folded "$1" >stacks 2>/dev/null
    grep -q "$2" stacks || fail "The profile of ${*:3} lacks $2"
}

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
version=$(pkg-config --modversion stackbeat)
read -ra shared < <(pkg-config --cflags --libs stackbeat)
read -ra static < <(pkg-config --static --cflags --libs stackbeat)
cc -O2 embed.c "${shared[@]}" -Wl,-rpath,"$prefix/lib" -o pkg-config-shared
cc -O2 embed.c "${static[@]/-lstackbeat/-l:libstackbeat.a}" -o pkg-config-static
cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_BUILD_TYPE=Release >/dev/null
cmake --build cmake >/dev/null

primes='^_start;.*;main;count_primes'
profiles embed.sbt "$primes" ./pkg-config-shared
profiles embed.sbt "$primes" cmake/cmake-shared
rm "$prefix/lib/libstackbeat.so"
profiles embed.sbt "$primes" ./pkg-config-static
profiles embed.sbt "$primes" cmake/cmake-static

# Each POM must lead to its files as Maven would look for them.
for pom in maven/dev/stackbeat/{stackbeat,stackbeat-android}/"$version"/*.pom; do
    file=$(python3 - "$pom" <<'END'
import sys, xml.etree.ElementTree as xml
pom = xml.parse(sys.argv[1])
group, name, version, kind = (pom.findtext("{*}" + tag) for tag in ["groupId", "artifactId", "version", "packaging"])
print(f"maven/{group.replace('.', '/')}/{name}/{version}/{name}-{version}.{kind}")
END
    )
    sha1sum --quiet --check <<<"$(<"$file.sha1")  $file"
    case $file in
    *.jar) jar=$file ;;
    *.aar) jar --extract --file "$file" classes.jar ;;
    esac
done
javac -cp "$jar" Example.java
profiles example.sbt 'Example.main;java.math.BigInteger' java -cp "$jar:." Example
for classes in "$jar" classes.jar; do
    javap -cp "$classes" dev.stackbeat.{SamplingProfiler,benchmark.Benchmarks} >/dev/null
done
echo "C and Java programs build against the distribution, and profile themselves."
