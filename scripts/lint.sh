#!/bin/sh
# Checks formatting, static analysis, compiler warnings and the order of the folders.
# Needs scripts/setup.sh --full. A benchmark peer's side is only format-checked unless its folder is
# given, as for make bench.
# ANALYZER_NODES=225000 gives clang-analyzer its usual budget, and takes 3 times as long.
set -eu
cd "$(dirname "$0")/.."

# A folder may include only itself and those before it.
folders="runtime base weights libpack probes templates gen ptxsim device jit cache bundle tuner"
folders="$folders pipeline report cli builtin integrations python bench tests"
llvm=$(sed -n 's/^#define LLVM_MAJOR_VERSION //p' build/config.h)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sources() {
    pattern=$1
    shift
    find "$@" -name "$pattern" | sort
}

# The project's files that pass these tests of find's: none that a tool has made or fetched.
everywhere() {
    find . \( -path './.*' ! -path './.ci*' -o -path './build*' -o -path ./autom4te.cache \
        -o -path ./configure -o -path './debian/*/*' ! -path './debian/tests/*' \
        -o -name '*~' -o -name '*.opscope' \) -prune -o -type f \( "$@" \) -print | cut -c 3- | sort
}

shell_scripts() {
    everywhere -size +0 | xargs -d '\n' awk '
        FILENAME ~ /\.(sh|bash|sbatch)$/ || /^#!.*[\/ ](ba|da)?sh( |$)/ { print FILENAME }
        { nextfile }'
}

check_folder_order() {
    if everywhere -name '*.[ch]' | grep -vE "^($(echo "$folders" | tr ' ' '|')|examples|scripts)/"; then
        echo "lint.sh: give these files' folder a place in the order" >&2
        return 1
    fi
    allowed='config\.h'
    for folder in $folders; do
        allowed="$allowed|$folder/"
        if grep -rnE '^#include "' "$folder" --include '*.[ch]' | grep -vE "#include \"($allowed)"; then
            echo "lint.sh: $folder/ may include only the folders before it" >&2
            return 1
        fi
    done
    if grep -rnE '^#include "' ptxsim --include '*.[ch]' | grep -v '#include "ptxsim/'; then
        echo "lint.sh: ptxsim/ may include only itself" >&2
        return 1
    fi
}

# Templates are checked as the kernels that they make. These formats reach every one of them.
generate_kernels() {
    build/opscope-probe --synth gaussian --shape 40x300 -o "$work/w.bin" >/dev/null
    number=0
    [ "$(uname -m)" = x86_64 ] && archs=avx2,portable || archs=portable
    while read -r format activations; do
        number=$((number + 1))
        [ $number = 1 ] && name=model || name=other # the examples and tests include their headers
        build/opscope-gen --tensor "$work/w.bin" --format "$format" --activations "$activations" \
            --max-error 1 --arch "$archs" --batch $((number % 2 * 63 + 1)) --time-limit 0 -q \
            --cache-dir "$work/cache" -o "$work/$number" --bundle-name "$name" >/dev/null
    done <<END
int4-g32z int8
int8 int8-row
sparse24-lut4 int8
sparse24-fp8-e4m3 mx-e4m3
lut8+outliers float
mx-e6m1 int8
END
}

# Each other instruction set, with the flags at the head of its source.
check_other_isa_headers() {
    build/opscope-probe --synth gaussian --shape 48x256 -o "$work/even.bin" >/dev/null
    while read -r arch weights format activations batch; do
        build/opscope-gen --tensor "$work/$weights.bin" --format "$format" --max-error 1 \
            --activations "$activations" --arch "$arch" --batch "$batch" --time-limit 0 -q \
            --cache-dir "$work/cache" -o "$work/$arch" >/dev/null 2>"$work/log" || { cat "$work/log" >&2; return 1; }
        case $arch in neon*) family=aarch64 ;; *) family=x86_64 ;; esac
        for source in "$work/$arch/src/$arch"-*.c; do
            isa_flags=$(sed -n '2s/.*with -O2\(.*\) and never.*/\1/p' "$source")
            # shellcheck disable=SC2086 # the flags are meant to split
            echo "$source" | tidy "$@" -std=gnu11 -target $family-linux-gnu $isa_flags
        done
    done <<END
avx512 w int8 int8 2
avx512 w lut6 float 2
avx512 even ternary int8-b256 64
avx512-bf16 w bf16 bf16 64
avx512-bf16 w fp8-e4m3 bf16 2
avx512-bf16 w lut8 float 1
avx512-bf16 w lut6 int16 1
avx2 w f16 int16 64
avx-vnni w int8 int8 2
neon w int8 int8 2
neon-i8mm w int8 int8 2
END
}

generate_cuda_kernels() {
    while read -r format activations arch; do
        number=$((number + 1))
        build/opscope-gen --tensor "$work/w.bin" --format "$format" --activations "$activations" \
            --max-error 1 --target cuda --arch "$arch" --batch 16 --time-limit 0 -q \
            --cache-dir "$work/cache" -o "$work/cuda/$number" >/dev/null
    done <<END
int4-g32z int8 sm_89
sparse24-lut4 float sm_89
fp8-e4m3 fp8 sm_89
lut4-row float sm_75
sparse24-lut4-row float sm_90a
int4-g32z int8 sm_90a
END
    build/opscope-probe --synth gaussian --shape 16x4096 -o "$work/long.bin" >/dev/null
    build/opscope-gen --tensor "$work/long.bin" --format f32 --target cuda --arch sm_89 --batch 16 \
        --time-limit 0 -q --cache-dir "$work/cache" -o "$work/cuda/split" >/dev/null
}

# tidy CHECKS FLAG...: the files on standard input, with those changes to .clang-tidy's checks.
# Most of the analyzer's default budget goes on further turns of loops that it has been through, and
# a quarter of its time on looking for Apple's, Fuchsia's and MPI's interfaces, which nothing calls.
tidy() {
    checks=$1$(printf ',-clang-analyzer-%s' 'osx.*' 'optin.osx.*' 'optin.mpi.*' 'fuchsia.*' \
        'webkit.*' optin.performance.GCDAntipattern)
    shift
    xargs -P "$(nproc)" -I {} "clang-tidy-$llvm" --quiet --config-file .clang-tidy --checks="$checks" {} \
        -- "$@" -Xclang -analyzer-config -Xclang "max-nodes=${ANALYZER_NODES:-25000}" 2>"$work/log" ||
        { grep -v 'warnings generated' "$work/log" >&2; return 1; }
}

check_ggml_plugin() {
    ggml=$(sed -n 's/^GGML_SOURCE = //p' build/Makefile)
    set -- "$@" -isystem "${ggml:?run scripts/setup.sh --full}/include" -isystem "$ggml/src" \
        -isystem "$ggml/src/ggml-cpu"
    sources '*.c' integrations/ggml | tidy '' "$@" -std=gnu11
    sources '*.cc' integrations/ggml | tidy '' "$@" -std=c++17
}

check_onnxruntime_provider() {
    headers=$(sed -n 's/^ONNXRUNTIME_HEADERS = //p' build/Makefile)
    sources '*.c' integrations/onnxruntime bench/onnx_models |
        tidy '' "$@" -std=gnu11 -isystem "${headers:?run scripts/setup.sh --full}"
}

# Scripts in different folders may share a name, so mypy takes a folder at a time.
check_python() {
    everywhere -name '*.py' -o -name '*.pyi' >"$work/python"
    xargs .venv/bin/ruff check -q --no-cache <"$work/python"
    xargs .venv/bin/ruff format -q --no-cache --diff <"$work/python"
    cut -d / -f 1 "$work/python" | uniq | grep -vx tests |
        xargs -n 1 .venv/bin/mypy --strict --no-error-summary --cache-dir "$work/mypy"
}

check_folder_order
shell_scripts | xargs shellcheck
check_python
everywhere -name '*.[ch]' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh' -o -name '*.glsl' |
    xargs "clang-format-$llvm" --dry-run -Werror

generate_kernels
mkdir "$work/cuda"
generate_cuda_kernels
warnings="-Wall -Wextra -Wconversion -Werror"
flags="-std=gnu11 -D_GNU_SOURCE -DPKGLIBDIR=__FILE__ -Wno-psabi -I. -Ibuild -I$work/1/include -I$work/2/include
    -isystem $("llvm-config-$llvm" --includedir)
    -isystem $(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
    $(sed -n 's/^\(CUDA\|VULKAN\)_CFLAGS =//p' build/Makefile) -Iruntime -Ibuild/builtin-kernels/include
    $(pkg-config --cflags openblas) $(bench/peers.sh flags)"
[ "$(uname -m)" != x86_64 ] || flags="$flags -mavx2 -mfma -mf16c"

# shellcheck disable=SC2086 # so are the flags
{
    sources '*.c' ${folders% tests} examples |
        grep -vE '^(templates/|integrations/(ggml|onnxruntime)/|bench/onnx_models/|bench/(ggml|ik_llama|onednn|onnxruntime)\.c)' >"$work/programs"
    bench/peers.sh sources | xargs -r -n 1 >>"$work/programs"
    sources '*.c' "$work"/[0-9]* | grep -v '/libopscope\.c$' >"$work/kernels"
    # make compiles the rest with these warnings, which --enable-werror makes errors.
    grep -E '^(bench|examples|python)/' "$work/programs" | cat - "$work/kernels" |
        xargs -P "$(nproc)" -n 16 cc -fsyntax-only $warnings $flags
    tidy '' $warnings $flags <"$work/programs"
    sources '*.c' tests | tidy '' $flags
    everywhere -name '*.cc' ! -path './integrations/*' | tidy '' $warnings $flags -std=c++17
    check_ggml_plugin $warnings -D_GNU_SOURCE -I. -Iruntime -Ibuild -Ibuild/builtin-kernels/include
    check_onnxruntime_provider $warnings -Wno-psabi -D_GNU_SOURCE -I. -Iruntime -Ibuild
    # A kernel's constants make conditions that are always true, and values that go unused.
    lenient='-misc-redundant*,-bugprone-branch-clone,-bugprone-implicit-wid*,-*.DeadStores'
    tidy "$lenient" $warnings $flags <"$work/kernels"
    check_other_isa_headers "$lenient" $warnings
    # CUDA's indices are unsigned and ours are not, and no kernel uses all of its templates.
    sources '*.cu' "$work/cuda" | tidy "$lenient,-bugprone-narrowing*" $warnings -Wno-sign-conversion \
        -Wno-unused-function -Wno-unused-const-variable -Wno-unknown-cuda-version -x cuda -std=c++17 \
        --cuda-device-only --cuda-gpu-arch=sm_90a -nocudainc -nocudalib -include scripts/cuda_builtins.h
}
echo "lint.sh: clean"
