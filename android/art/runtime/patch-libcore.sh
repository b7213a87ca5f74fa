#!/usr/bin/env bash
# Fits Android 10's class library, in the current folder, to ART 11 and to Debian's ICU.
# shellcheck disable=SC2016 # The dollars are Perl's.
set -euo pipefail
# shellcheck source=android/art/runtime/edit.sh
source "$(dirname "$0")/edit.sh"

add_members() {
    edit "$1" "s/\\}\\s*\\z/$2\\n}\\n/"
}

libart=libart/src/main/java
ojluni=ojluni/src/main

# ART checks the fields of the classes that it mirrors in C++.
add_members $libart/dalvik/system/ClassExt.java \
    'private Object instanceJfieldIDs, jmethodIDs, staticJfieldIDs; private Class<?> obsoleteClass;'
add_members $libart/java/lang/DexCache.java 'private ClassLoader classLoader;'
edit $ojluni/java/java/lang/reflect/Field.java 's/dexFieldIndex == -1/declaringClass.isProxy()/g'
edit $ojluni/java/java/lang/reflect/Field.java 's/dexFieldIndex/artFieldIndex/g'
edit $libart/dalvik/system/VMRuntime.java \
    's/\@FastNative\s+public native (boolean isDebuggerActive\(\));/public $1 { return false; }/'
# ART 11 initialises this class before it loads libjavacore.
edit $ojluni/java/java/io/FileDescriptor.java 's/= dupFd\(/= new FileDescriptor(/g'

# Debian's ICU has its usual package names, and its data built in.
icu_packages='(impl|math|text|util|lang)'
grep -rlE "android\\.icu\\.$icu_packages\\.[A-Z]" --include='*.java' ./*/src/main |
    xargs sed -i -E "s/android\\.icu\\.$icu_packages\\./com.ibm.icu.\\1./g"
edit $ojluni/java/java/text/DecimalFormat.java 's/DecimalFormat_ICU58_Android/DecimalFormat/g'
edit luni/src/main/native/libcore_icu_ICU.cpp 's|// Tell ICU it can \*only\*.*?(?=// Failures to find the ICU data)||s'
edit luni/src/main/native/libcore_icu_ICU.cpp 's|#include "ureslocs.h"|$&\n#include "unicode/udata.h"|'

# The C library stands in for fdlibm.
edit $ojluni/native/StrictMath.c 's|#include "../../external/fdlibm/fdlibm.h"|#include <math.h>|'
edit $ojluni/native/StrictMath.c 's/ieee_//g'
