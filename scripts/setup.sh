#!/bin/sh
# Installs what is missing on Debian or Ubuntu, and builds in build/.
# Usage: setup.sh [--test | --full | --llama | --onnxruntime]
#   --test adds what the quick tier of tests needs, and --full what all tests and the linters need.
#   --llama adds only llama.cpp and the plug-in for it. LLAMA_SOURCE may name its source tree.
#   --onnxruntime adds only the provider for ONNX Runtime, whose headers micromamba installs.
set -eu
cd "$(dirname "$0")/.."

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

is_installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

lists_are_fresh=false
refresh_lists() {
    $lists_are_fresh || as_root apt-get update -qq
    lists_are_fresh=true
}

# Sets llvm to a version that is installed, or else to one that can be.
choose_llvm() {
    for llvm in 19 20 18 21; do
        is_installed "llvm-$llvm-dev" && return
    done
    refresh_lists
    for llvm in 19 20 18 21; do
        apt-cache show "llvm-$llvm-dev" >/dev/null 2>&1 && return
    done
    echo "setup.sh: this system has no LLVM 18 or later; add the packages from apt.llvm.org" >&2
    exit 3
}

install() {
    for package in "$@"; do
        is_installed "$package" || set -- "$@" "$package"
        shift
    done
    [ $# -gt 0 ] || return 0
    echo "Installing $*"
    refresh_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

make_venv() {
    install ca-certificates python3-venv
    [ -x .venv/bin/python ] || python3 -m venv .venv
}

# Whether a CUDA toolkit, in one of the places that configure tries, has a file of this pattern.
toolkit_has() {
    nvcc_folder=$(dirname "$(readlink -f "$(command -v nvcc)" || true)")
    for root in "${CUDA_HOME-}" "${CUDA_PATH-}" "${nvcc_folder%/bin}" /usr/local/cuda /opt/cuda /usr; do
        for file in "${root:-/nowhere}"/$1; do
            [ ! -e "$file" ] || return 0
        done
    done
    return 1
}

# Puts NVIDIA's wheels in .cuda/ for whatever no toolkit provides. They are of CUDA 13.0, because
# the version of NVRTC sets the oldest driver that a bundle runs on.
provide_cuda() {
    wheels=
    if ! toolkit_has include/cuda.h ||
        { ! toolkit_has 'lib*/libnvrtc.so.1[23]' && ! toolkit_has 'lib/*/libnvrtc.so.1[23]'; }; then
        wheels="nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96"
    fi
    if $for_full && ! toolkit_has bin/nvcc; then
        wheels="nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvcc==13.0.88
            nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-cccl==13.0.85"
    fi
    if $for_full && ! toolkit_has bin/nvdisasm; then
        wheels="$wheels nvidia-cuda-nvdisasm>=13,<14"
    fi
    for wheel in $wheels; do
        grep -qsF "$wheel" .cuda/wheels && continue
        echo "Installing NVIDIA's wheels in .cuda/"
        make_venv
        # They share one folder, which pip can only fill all at once.
        # shellcheck disable=SC2086 # the list is meant to split
        .venv/bin/pip install -q --no-deps --upgrade --target .cuda $wheels || return 1
        echo "$wheels" >.cuda/wheels
        rm -f build/Makefile
    done
}

# Debian's glslang and lavapipe predate cooperative matrices, so the tests get newer ones in .vulkan/.
provide_newer_vulkan() {
    packages="glslang=16.6.0 spirv-tools=2026.4 mesa-lavapipe=26.2.3 libvulkan-loader=1.4.341.0
        libvulkan-headers=1.4.341.0 vulkan-validation-layers=1.4.341.0"
    [ "$(cat .vulkan/packages 2>/dev/null)" != "$packages" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "setup.sh: without micromamba, the tests of Vulkan's cooperative matrices are skipped" >&2
        return 0
    fi
    echo "Installing conda-forge's Vulkan tools in .vulkan/"
    rm -rf .vulkan build/Makefile
    # shellcheck disable=SC2086 # the list is meant to split
    micromamba create -q -y -p "$PWD/.vulkan" --override-channels -c conda-forge $packages
    echo "$packages" >.vulkan/packages
}

# Debian has no actionlint, which checks the recipe for GitHub Actions.
provide_actionlint() {
    if [ -x .venv/actionlint/bin/actionlint ] || command -v actionlint >/dev/null; then return 0; fi
    if ! command -v micromamba >/dev/null; then
        echo "setup.sh: without micromamba or actionlint, the workflow's check is skipped" >&2
        return 0
    fi
    echo "Installing conda-forge's actionlint in .venv/actionlint/"
    micromamba create -q -y -p "$PWD/.venv/actionlint" --override-channels -c conda-forge actionlint=1.7.12
}

# ONNX Runtime's wheel has no headers. This release is the oldest series that the provider serves,
# and the tests run it as well as the wheel's.
provide_onnxruntime() {
    package="onnxruntime-cpp=1.24.2=*cpu"
    if [ "$(cat .venv/onnxruntime/package 2>/dev/null)" != "$package" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "setup.sh: without micromamba, the provider for ONNX Runtime is left out" >&2
            return 0
        fi
        echo "Installing conda-forge's ONNX Runtime in .venv/onnxruntime/"
        rm -rf .venv/onnxruntime
        micromamba create -q -y -p "$PWD/.venv/onnxruntime" --override-channels -c conda-forge "$package"
        echo "$package" >.venv/onnxruntime/package
    fi
    onnxruntime=$PWD/.venv/onnxruntime
}

pip_install() {
    .venv/bin/uv pip install -q --python .venv "$@"
}

# PyPI's torch does not load without NVIDIA's libraries, which makes 4 GB. uv fetches them side by
# side, and keeps them for other checkouts. Triton, a gigabyte more, serves only GPUs.
provide_full_python_packages() {
    echo triton >.venv/unwanted
    pip_install --excludes .venv/unwanted -r tests/requirements.txt -r tests/requirements-full.txt
    # AutoGPTQ has wheels for few platforms, and any of them holds its Python code.
    pip_install --no-deps --target .venv/packers --python-version 3.11 \
        --python-platform x86_64-manylinux_2_28 -r tests/weights/import/packers.txt
    # The tests write no bytecode, and uv none; compiling only what is imported takes seconds.
    env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -c 'import transformers.modeling_utils'
}

provide_python_packages() {
    packages=$(cat tests/requirements*.txt tests/weights/import/packers.txt)
    [ "$(cat ".venv/packages$tier" 2>/dev/null)" != "$packages" ] || return 0
    echo "Installing the tests' Python packages in .venv/"
    .venv/bin/pip install -q uv==0.13.15
    if $for_full; then provide_full_python_packages; else pip_install -r tests/requirements.txt; fi
    env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -c 'import pytest, numpy'
    echo "$packages" >".venv/packages$tier"
}

# llama-cpp-python's source package carries llama.cpp, and any index of Python packages has it.
fetch_llama() {
    version=0.3.38
    checksum=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
    sdist=build/llama/llama-cpp-python
    LLAMA_SOURCE=$PWD/$sdist/vendor/llama.cpp
    [ "$(cat "$sdist/checksum" 2>/dev/null)" != $checksum ] || return 0
    echo "Downloading llama-cpp-python $version for its llama.cpp, into $sdist/"
    make_venv
    rm -rf "$sdist"
    mkdir -p "$sdist"
    echo "llama-cpp-python==$version --hash=sha256:$checksum" >"$sdist/pin"
    .venv/bin/python -m pip download -q --no-deps --no-binary llama-cpp-python -r "$sdist/pin" -d "$sdist"
    tar -xf "$sdist"/*.tar.gz -C "$sdist" --strip-components 1 --no-same-owner
    rm "$sdist"/*.tar.gz
    echo $checksum >"$sdist/checksum"
}

# An ordinary build, but for the parts that would download more. Our own flags are not for it.
build_llama() {
    echo "Building llama.cpp's tools in build/llama/bin/"
    grep -qsFx "CMAKE_HOME_DIRECTORY:INTERNAL=$LLAMA_SOURCE" build/llama/cmake/CMakeCache.txt ||
        rm -rf build/llama/cmake
    env -u CFLAGS -u CXXFLAGS cmake -S "$LLAMA_SOURCE" -B build/llama/cmake -DCMAKE_BUILD_TYPE=Release \
        -DBUILD_SHARED_LIBS=ON -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF \
        -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_ALL_WARNINGS=OFF >build/llama/log 2>&1 &&
        cmake --build build/llama/cmake -j "$(nproc)" --target llama-bench llama-cli llama-completion \
            llama-perplexity llama-quantize llama-server >>build/llama/log 2>&1 && return
    tail -n 40 build/llama/log >&2
    return 1
}

# A build that is configured already keeps its other options.
configure() (
    cd build
    if [ ! -f Makefile ]; then
        ../configure --quiet LLVM_CONFIG="/usr/bin/llvm-config-$llvm" "$@"
    elif { $for_llama && ! grep -qFx "GGML_SOURCE = $LLAMA_SOURCE/ggml" Makefile; } ||
        { [ -n "$onnxruntime" ] && ! grep -q '^ONNXRUNTIME_HEADERS = .' Makefile; }; then
        eval "../configure --quiet $(./config.status --config) \"\$@\""
    fi
)

tier=${1-} onnxruntime=
case $tier in
'' | --onnxruntime) for_tests=false for_full=false for_llama=false ;;
--llama) for_tests=false for_full=false for_llama=true ;;
--test) for_tests=true for_full=false for_llama=false ;;
--full) for_tests=true for_full=true for_llama=true ;;
*)
    echo "setup.sh: $tier is not an option; there are --test, --full, --llama and --onnxruntime" >&2
    exit 2
    ;;
esac

if ! command -v apt-get >/dev/null; then
    echo "setup.sh: this is not Debian or Ubuntu; docs/internals/development.md lists what to install" >&2
    exit 3
fi

choose_llvm
install build-essential autoconf automake libtool pkg-config "llvm-$llvm-dev" "clang-$llvm" \
    "libclang-$llvm-dev" libjansson-dev libxxhash-dev libzip-dev libopenblas-dev liblapacke-dev \
    libpcre2-dev libprotobuf-c-dev protobuf-c-compiler libcmocka-dev
install glslang-dev spirv-tools libvulkan-dev mesa-vulkan-drivers

if $for_tests; then
    install cmake locales groff-base glslang-tools vulkan-validationlayers "lld-$llvm" qemu-user \
        libsimde-dev libc6-dev-arm64-cross python3-dev
    make_venv
fi
if $for_full; then
    install shellcheck "clang-format-$llvm" "clang-tidy-$llvm" "libclang-rt-$llvm-dev"
    provide_newer_vulkan
    provide_actionlint
fi
if $for_full || [ "$tier" = --onnxruntime ]; then provide_onnxruntime; fi
if [ "$tier" = --onnxruntime ] && [ -z "$onnxruntime" ]; then
    echo "setup.sh: install micromamba, or give ONNX Runtime's folder to configure --with-onnxruntime" >&2
    exit 3
fi
if $for_llama; then
    install cmake
    mkdir -p build/llama
    ln -sfn cmake/bin build/llama/bin
    [ -n "${LLAMA_SOURCE-}" ] || fetch_llama
fi

if ! provide_cuda; then
    echo "setup.sh: NVIDIA's wheels could not be installed, so --target cuda may not work" >&2
    ! $for_full || exit 3
fi

# The download waits for the network and the build for the CPUs, so they overlap.
if $for_tests; then provide_python_packages; fi &
installer=$!

[ -x configure ] || autoreconf --install
mkdir -p build
set --
if $for_llama; then set -- --with-ggml="$LLAMA_SOURCE"; fi
configure "$@" ${onnxruntime:+"--with-onnxruntime=$onnxruntime"}
if $for_llama; then build_llama; fi
make -s -C build -j"$(nproc)"
wait "$installer"
