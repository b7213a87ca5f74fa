# shellcheck shell=bash
# To be sourced. Runs the tools of the ART in the folder $art, and those of the folder $shared.

# These runs are too brief to repay the optimizing JIT or a parallel collector.
brief_jvm=(-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData)

java_tool() {
    java "${brief_jvm[@]}" -cp "${shared:?}/tools:$shared/tools/*" "$@"
}

# dex OUTPUT CLASSES [DX_OPTION...] rewrites the lambdas in the folder CLASSES, and converts it.
dex() {
    java_tool Desugar "$2"
    java_tool com.android.dx.command.Main --dex --min-sdk-version=26 --output="$1" "${@:3}" "$2"
}

boot_class_path() {
    # The boot image is refused under any other spelling of these paths.
    realpath "${art:?}"/framework/*.jar | paste -sd :
}

# Sets `art_environment`, which only ART's own programs may have: ART 14 brings another C library.
set_art_environment() {
    art_environment=(
        LD_LIBRARY_PATH="$art/lib" ANDROID_DATA="$art/data" ANDROID_LOG_TAGS="${ANDROID_LOG_TAGS:-*:w}"
        ANDROID_{,ART_,RUNTIME_,I18N_,TZDATA_}ROOT="$art"
    )
}

# It would warn of each method that takes long to compile.
dex2oat() {
    ANDROID_LOG_TAGS='*:e' set_art_environment
    env "${art_environment[@]}" "$art/bin/dex2oat" --instruction-set=x86_64 --host --android-root="$art" \
        --generate-build-id --runtime-arg -Xms64m --runtime-arg -Xmx512m -j"$(nproc)" "$@"
}
