#!/bin/sh
# Writes the GPU kit's archive, for make gpu-kit. Run it in the build folder:
#     assemble.sh SOURCE_FOLDER LIBRARY_FOLDER ARCHIVE
# LIBRARY_FOLDER may be empty. It holds libraries that the programs were linked with, if the dynamic
# loader would not find them.
set -eu
source=$1 library_folder=$2 archive=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
kit=$work/opscope-gpu-kit

configured() {
    sed -n "s/^#define $1 \"\(.*\)\"/\1/p" config.h
}

# All that the programs load, but for glibc.
copy_libraries() {
    for name in OPENBLAS LAPACKE; do
        cp -L "$(configured "${name}_LIBDIR")/$(configured "${name}_SONAME")" "$kit/lib"
    done
    { ldd "$kit"/lib/* && LD_LIBRARY_PATH=$library_folder ldd "$kit"/opscope-*; } >"$work/needed"
    if grep 'not found' "$work/needed" >&2; then
        return 1
    fi
    awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { sub(/ \(0x.*/, ""); print }' "$work/needed" |
        while read -r name _ path; do
            [ "$(dirname "$path")" = "$kit/lib" ] || cp -fL "$path" "$kit/lib/$name"
        done
    chmod u+w "$kit"/lib/*
    $STRIP --strip-debug "$kit"/lib/libstdc++* "$kit"/lib/libgcc_s* 2>/dev/null || true
}

# From a copy, since setuptools writes beside the sources.
build_python_package() {
    mkdir -p "$work/package/docs/reference"
    (cd "$source" && cp -R pyproject.toml setup.py LICENSE base integrations libpack probes python runtime weights "$work/package")
    cp "$source/docs/reference/python.md" "$work/package/docs/reference"
    chmod -R u+w "$work/package"
    OPSCOPE_BUILD=$PWD env -C "$work/package" "$PYTHON" setup.py build \
        --build-lib "$kit/python" >"$work/log" 2>&1 && return
    tail "$work/log" >&2
    echo "assemble.sh: $PYTHON cannot build the Python package; give make a PYTHON= with setuptools 77 or later" >&2
    return 1
}

mkdir -p "$kit/lib" "$kit/ptxsim" "$kit/ptxsim-as-gpu" "$kit/examples" "$kit/python/kit"
cp kit/opscope-gen kit/opscope-run kit/opscope-kit "$kit"
for simulator in ptxsim ptxsim-as-gpu; do
    $STRIP --strip-unneeded -o "$kit/$simulator/libcuda.so.1" "$simulator/libcuda.so.1"
done
cp "$source/bench/kit/gpu-kit" "$source/bench/kit/README.md" "$source/LICENSE" "$kit"
cp "$source/examples/cuda.c" "$kit/examples"
cp "$source"/bench/kit/*.py "$kit/python/kit"
copy_libraries
build_python_package
chmod -R u+w "$kit"
tar -C "$work" --use-compress-program 'gzip -3' -cf "$archive.new" opscope-gpu-kit
mv "$archive.new" "$archive"
