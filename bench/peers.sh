#!/bin/sh
# Prints what the compiler needs for the peers named by GGML_DIR, IK_LLAMA_DIR, ONNXRUNTIME_DIR
# and ONEDNN_DIR.
# Usage: peers.sh sources|flags|libraries
set -eu
here=$(dirname "$0")
sources='' flags='' libraries=''

# The first of the files that exists.
find_one() {
    wanted=$1
    shift
    for file; do
        [ ! -e "$file" ] || { realpath -s "$file"; return; }
    done
    echo "peers.sh: $1 is missing; $wanted" >&2
    exit 2
}

if [ -n "${GGML_DIR-}" ]; then
    library=$(find_one "GGML_DIR is where ggml is installed" "$GGML_DIR"/lib*/libggml-cpu.so)
    folder=${library%/*}
    sources="$sources $here/ggml.c"
    flags="$flags -isystem $GGML_DIR/include"
    libraries="$libraries -L$folder -R$folder -lggml-cpu -lggml-base"
    if [ -e "$folder/libggml-vulkan.so" ]; then
        flags="$flags -DGGML_HAS_VULKAN"
        libraries="$libraries -lggml-vulkan"
    fi
fi

if [ -n "${IK_LLAMA_DIR-}" ]; then
    library=$(find_one "IK_LLAMA_DIR is ik_llama.cpp's CMake build folder, with shared libraries" \
        "$IK_LLAMA_DIR/ggml/src/libggml.so" "$IK_LLAMA_DIR/build/ggml/src/libggml.so")
    checkout=$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "${library%/ggml/src/*}/CMakeCache.txt")
    version=$(git -C "$checkout" rev-parse --short HEAD 2>/dev/null || echo unknown)
    sources="$sources $here/ik_llama.c"
    flags="$flags -isystem $checkout -DIK_LLAMA_LIBRARY=\"$library\" -DIK_LLAMA_VERSION=\"$version\""
fi

if [ -n "${ONNXRUNTIME_DIR-}" ]; then
    advice="ONNXRUNTIME_DIR is where ONNX Runtime is installed, with its C headers"
    library=$(find_one "$advice" "$ONNXRUNTIME_DIR"/lib*/libonnxruntime.so)
    header=$(find_one "$advice" "$ONNXRUNTIME_DIR/include/onnxruntime_c_api.h" \
        "$ONNXRUNTIME_DIR/include/onnxruntime/onnxruntime_c_api.h" \
        "$ONNXRUNTIME_DIR/include/onnxruntime/core/session/onnxruntime_c_api.h")
    sources="$sources $here/onnxruntime.c"
    flags="$flags -isystem ${header%/*}"
    libraries="$libraries -L${library%/*} -R${library%/*} -lonnxruntime"
fi

if [ -n "${ONEDNN_DIR-}" ]; then
    library=$(find_one "ONEDNN_DIR is where oneDNN is installed" "$ONEDNN_DIR"/lib*/libdnnl.so)
    sources="$sources $here/onednn.c"
    flags="$flags -isystem $ONEDNN_DIR/include"
    libraries="$libraries -L${library%/*} -R${library%/*} -ldnnl -lgomp"
fi

case ${1-} in
sources) echo "$sources" ;;
flags) echo "$flags" ;;
libraries) echo "$libraries" ;;
*) echo "Usage: peers.sh sources|flags|libraries" >&2; exit 2 ;;
esac
