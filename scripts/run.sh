#!/bin/sh
# Sets up, then runs opscope-gen with the arguments given, or on a sample if there are none.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

"$root/scripts/setup.sh" >&2
if [ $# -eq 0 ]; then
    "$root/build/opscope-probe" --synth quantized --shape 2048x2048 -o "$root/build/sample.bin" >&2
    set -- --tensor "$root/build/sample.bin"
fi
exec "$root/build/opscope-gen" "$@"
