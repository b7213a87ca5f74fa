#!/usr/bin/env bash
# Repairs two faults of Debian's build of ART 14, in the given copy of libart.so. Neither repair
# touches what a profiler reads: the unwind tables and the lists for debuggers.
set -euo pipefail
# shellcheck source=android/art/runtime/edit.sh
source "$(dirname "$0")/edit.sh"
library=$1

# replace COUNT OLD NEW overwrites each of exactly COUNT runs of bytes, given in hexadecimal.
replace() {
    local old=${2// /} new=${3// /}
    edit "$library" "(\$old, \$new) = map { pack 'H*', \$_ } '$old', '$new';
        \$more = length(\$new) - length(\$old);
        $1 == s/\\Q\$old\\E.{\$more}/\$new/gs"
}

# The class linker gives BitVector stack memory that only AOSP's -ftrivial-auto-var-init=zero clears.
# The constructor now clears it, in the padding that follows its `ret`:
# mov rdi, r8; mov ecx, ecx; xor eax, eax; rep stosd; ret
constructor='488907 4c894708 894f10 48895718 40887720 5d'
replace 1 "$constructor c3" "$constructor 4c89c7 89c9 31c0 f3ab c3"

# In libstdc++ an empty std::array has one byte at null, which the invoke stubs copy. A shorter
# store makes room to round the size down: and ecx, -4
replace 2 '48c7042400000000 4489d1 4889f8 4989f3' '4883242400 4489d1 83e1fc 4889f8 4989f3'
