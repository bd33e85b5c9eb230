#!/bin/sh
# Sets up, runs the main job on a sample, then runs the tests.
set -eu
cd "$(dirname "$0")/.."

scripts/setup.sh --test
(cd build && OPSCOPE_CACHE_DIR=sample-cache ../scripts/run.sh)
make -s -C build -j"$(nproc)" check PYTHON="$PWD/.venv/bin/python" \
    PYTEST_FLAGS="-n 2 --dist worksteal ${PYTEST_FLAGS-}"
