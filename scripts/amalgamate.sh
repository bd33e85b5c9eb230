#!/bin/sh
# Writes the runtime as one C source, which needs only a C library's headers, to standard output.
# Usage: amalgamate.sh SOURCE_FOLDER XXHASH_HEADER FILE...
set -eu

cd "$1"
xxhash=$2
shift 2
awk -v xxhash="$xxhash" '
function paste(file,    line) {
    if (file in pasted)
        return
    pasted[file]
    while ((getline line <file) > 0) {
        if (line == "#include <xxhash.h>")
            paste(xxhash)
        else if (line ~ /^#include "runtime\//)
            paste(substr(line, 11, length(line) - 11))
        else if (line != "#include \"config.h\"")
            print line
    }
    if (close(file) != 0)
        exit 1
}
BEGIN {
    print "/* libopscope, from opscope-gen; see NOTICE. Compile it with -O2, and with -DWITH_VULKAN for"
    print " * that target. */\n#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif"
    for (i = 1; i < ARGC; i++)
        if (ARGV[i] !~ /vulkan/)
            paste(ARGV[i])
    print "#ifdef WITH_VULKAN"
    for (i = 1; i < ARGC; i++)
        paste(ARGV[i])
    print "#endif"
}' "$@"
