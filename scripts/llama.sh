#!/bin/sh
# Builds llama.cpp and the plug-in for it in build/, and says how to run them.
# Usage: llama.sh [CHECKOUT]    With no llama.cpp checkout, it downloads a pinned one with pip.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

if [ $# -gt 1 ] || { [ $# = 1 ] && [ ! -f "$1/include/llama.h" ]; }; then
    echo "llama.sh: give the folder of a llama.cpp checkout, which has include/llama.h, or nothing" >&2
    exit 2
fi
LLAMA_SOURCE=
[ $# = 0 ] || LLAMA_SOURCE=$(cd "$1" && pwd)
export LLAMA_SOURCE

"$root/scripts/setup.sh" --llama >&2
cat <<END
Run any of llama.cpp's tools with the plug-in preloaded:

    LD_PRELOAD=$root/build/libggml-opscope.so \\
        $root/build/llama/bin/llama-bench -m model.gguf

llama-cli, llama-server and llama-perplexity are in the same folder.
END
