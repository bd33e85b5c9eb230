#!/bin/sh
# Installs what is missing on Debian or Ubuntu, and builds in build/.
# Usage: setup.sh [--test]    --test adds what the tests and the linters need.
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

if ! command -v apt-get >/dev/null; then
    echo "setup.sh: this is not Debian or Ubuntu; docs/development.md lists what to install" >&2
    exit 3
fi

choose_llvm
install build-essential autoconf automake libtool pkg-config "llvm-$llvm-dev" "clang-$llvm" \
    "libclang-$llvm-dev" libjansson-dev libxxhash-dev libopenblas-dev liblapacke-dev libcmocka-dev

if [ "${1-}" = --test ]; then
    install ca-certificates cmake python3-venv shellcheck "clang-format-$llvm" "clang-tidy-$llvm"
    [ -x .venv/bin/python ] || python3 -m venv .venv
    .venv/bin/pip install -q -r tests/requirements.txt
fi

[ -x configure ] || autoreconf --install
mkdir -p build
[ -f build/Makefile ] || (cd build && ../configure --quiet LLVM_CONFIG="/usr/bin/llvm-config-$llvm")
make -s -C build -j"$(nproc)"
