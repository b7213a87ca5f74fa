#!/usr/bin/env bash
# Packs what is in target/release into target/dist: an archive for C and the command line, and a
# Maven repository with the jar and the AAR. `make dist` builds those first.
set -euo pipefail
cd "$(dirname "$0")/.."

built=target/release out=target/dist
version=$("$built/stackbeat" --version | cut -d ' ' -f 2)
name=stackbeat-$version-linux-$(uname -m)
tree=$out/$name
rm -rf "$out"
mkdir -p "$tree"/{bin,include,lib/pkgconfig,lib/cmake/Stackbeat,share/doc/stackbeat}

# Symbols stay, to name Stackbeat's own frames in a profile.
strip --strip-debug -o "$tree/bin/stackbeat" "$built/stackbeat"
strip --strip-debug -o "$tree/lib/libstackbeat.so" "$built/libstackbeat.so"
# One object that shows only our API, so that its allocator clashes with no other Rust library's.
mapfile -t api < <(nm --dynamic --defined-only --format=just-symbols "$built/libstackbeat.so")
ld --relocatable --force-group-allocation "${api[@]/#/--undefined=}" "$built/libstackbeat.a" -o "$out/stackbeat.o"
objcopy --remove-section='.llvm*' "${api[@]/#/--keep-global-symbol=}" "$out/stackbeat.o"
ar rcsD "$tree/lib/libstackbeat.a" "$out/stackbeat.o"
rm "$out/stackbeat.o"
cp include/stackbeat.h "$tree/include"
cp -r LICENSE README.md docs "$tree/share/doc/stackbeat"
cp dist/StackbeatConfig.cmake "$tree/lib/cmake/Stackbeat"
sed "s/@VERSION@/$version/" dist/StackbeatConfigVersion.cmake >"$tree/lib/cmake/Stackbeat/StackbeatConfigVersion.cmake"
sed "s/@VERSION@/$version/" dist/stackbeat.pc >"$tree/lib/pkgconfig/stackbeat.pc"
tar --create --gzip --sort=name --owner=0 --group=0 --mode=go=rX --file "$tree.tar.gz" -C "$out" "$name"
rm -r "$tree"

# publish ARTIFACT PACKAGING
publish() {
    local folder=$out/maven/dev/stackbeat/$1/$version file
    local stem=$folder/$1-$version
    mkdir -p "$folder"
    cp "$built/stackbeat.$2" "$stem.$2"
    jar --create --no-manifest --file "$stem-sources.jar" -C java/src .
    sed "s/@ARTIFACT@/$1/; s/@PACKAGING@/$2/; s/@VERSION@/$version/" dist/pom.xml >"$stem.pom"
    for file in "$folder"/*; do
        sha1sum <"$file" | cut -d ' ' -f 1 >"$file.sha1"
    done
}
publish stackbeat jar
publish stackbeat-android aar
echo "Wrote $tree.tar.gz and the Maven repository $out/maven"
