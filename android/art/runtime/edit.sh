# shellcheck shell=bash
# To be sourced.

# edit FILE PERL changes the whole file, as bytes. It fails if the last substitution finds nothing,
# which means that Debian's package has changed.
edit() {
    perl -0777 -pi -e "$2 or die \"\$ARGV is not as expected\\n\"" "$1"
}
