#!/bin/sh
# Prints a header that says which ggml a source tree holds, as its own build would.
# Usage: describe-source.sh GGML_FOLDER
set -eu
cd "$1"

number() {
    sed -n "s/^set(GGML_VERSION_$1 \([0-9][0-9]*\)).*/\1/p" CMakeLists.txt | grep . ||
        { echo "describe-source.sh: $PWD/CMakeLists.txt gives no version; this ggml is too old" >&2; return 1; }
}

major=$(number MAJOR)
minor=$(number MINOR)
patch=$(number PATCH)
cat <<END
#define GGML_SOURCE_VERSION "$major.$minor.$patch"
#define GGML_SOURCE_SONAME "libggml.so.$major"
#define GGML_SOURCE_COMMIT "$(git rev-parse --short HEAD 2>/dev/null || echo unknown)"
#define GGML_SOURCE_HAS_PRECISIONS $(grep -q ggml_prec_get_src include/ggml.h && echo 1 || echo 0)
END
