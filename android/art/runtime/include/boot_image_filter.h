// Which methods dex2oat compiles. A phone's boot image also has code only for its common methods,
// and compiling the rest would take minutes.
#pragma once
#include <string_view>

inline bool IsCommonClass(std::string_view descriptor) {
    std::string_view package = descriptor.substr(0, descriptor.rfind('/'));
    for (const char *common : {"Ldalvik/system", "Ljava/io", "Ljava/lang", "Ljava/lang/ref", "Ljava/lang/reflect",
                               "Ljava/util", "Ljava/util/concurrent/locks"}) {
        if (package == common) {
            return true;
        }
    }
    return false;
}

#define IS_WORTH_COMPILING(driver, dex_file, method) \
    (!(driver)->GetCompilerOptions().IsBootImage() || \
     IsCommonClass((dex_file).GetMethodDeclaringClassDescriptor((dex_file).GetMethodId(method))))
