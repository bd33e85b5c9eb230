#!/bin/sh
# Writes C source for a list of embedded files (base/embedded.h) to standard output.
# Usage: embed.sh SYMBOL NAME=PATH...
set -eu

symbol=$1
shift
echo '#include "base/embedded.h"'
number=0
for pair in "$@"; do
    [ -r "${pair#*=}" ] || { echo "embed.sh: cannot read ${pair#*=}" >&2; exit 1; }
    echo "static const unsigned char ${symbol}_${number}[] = {"
    od -An -v -tu1 "${pair#*=}" | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
    number=$((number + 1))
done

echo "const embedded_file_t ${symbol}[] = {"
number=0
for pair in "$@"; do
    echo "{\"${pair%%=*}\", (const char *)${symbol}_$number, sizeof ${symbol}_$number - 1},"
    number=$((number + 1))
done
echo '{0}};'
