#!/usr/bin/env bash
# Prints the path of an android.jar to compile against: the SDK's newest, or else Debian's, for API 23.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=android/art/cache.sh
source android/art/cache.sh
# shellcheck source=android/art/debian.sh
source android/art/debian.sh

download() {
    open_debian "deb sid"
    unpack_packages root libandroid-23-java/sid
    mv root/usr/share/java/com.android.android-23.jar android.jar
    rm -r apt root
}

sdk=${ANDROID_HOME:-${ANDROID_SDK_ROOT:-$HOME/Android/Sdk}}
if jars=$(compgen -G "$sdk/platforms/android-*/android.jar"); then
    sort -V <<<"$jars" | tail -n 1
else
    once "$cache/android-23" download
    echo "$cache/android-23/android.jar"
fi
