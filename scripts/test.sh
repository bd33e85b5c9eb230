#!/bin/sh
# Sets up, runs the main job on a sample, then runs the quick tier of tests.
# Usage: test.sh [--full]    --full runs every test. PYTEST_FLAGS gives pytest more options.
set -eu
cd "$(dirname "$0")/.."

if [ $# -gt 0 ] && [ "$*" != --full ]; then
    echo "test.sh: the only option is --full; set PYTEST_FLAGS to give pytest others" >&2
    exit 2
fi

scripts/setup.sh "${1---test}"
(cd build && OPSCOPE_CACHE_DIR=sample-cache ../scripts/run.sh)
make -s -C build -j"$(nproc)" check PYTHON="$PWD/.venv/bin/python" \
    PYTEST_FLAGS="-n 2 --dist worksteal $* ${PYTEST_FLAGS-}"
