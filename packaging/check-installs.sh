#!/bin/bash
# Installs the last commit in each way that it ships, deletes the source and the build, and runs the
# main job with what is left. Each way is a whole build, so CI leaves this out.
# Usage: check-installs.sh [git] [tarball] [deb]    By default, all three.
#
# deb really installs the packages, as root or through sudo, and then purges them. It needs
# debhelper, lintian and man.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
chmod 755 "$work"
packages=()

apt_get() {
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get -y -o DPkg::Lock::Timeout=300 "$@"
}

purge() {
    [ ${#packages[@]} = 0 ] || apt_get purge "${packages[@]}"
    packages=()
}

finish() {
    [ $? = 0 ] || tail -n 40 "$work/log" >&3
    purge
    rm -rf "$work"
}

fail() {
    echo "check-installs.sh: $1" >&2
    exit 1
}

# Each of these two leaves a configured tree in $work/source/build.
configure() {
    mkdir "$work/source/build"
    (cd "$work/source/build" && ../configure --quiet --prefix="$work/prefix")
}

clone() {
    git clone -q "file://$checkout" "$work/source"
    autoreconf --install "$work/source"
    configure
}

install_tree() {
    make -s -C "$work/source/build" -j"$(nproc)" install
    rm -rf "$work/source"
}

# Runs the programs that are installed under the prefix $1, from an empty folder.
run_main_job() (
    prefix=$1
    cd "$(mktemp -d -p "$work")"
    export PATH=$prefix/bin:$PATH OPSCOPE_CACHE_DIR=$PWD/cache
    for program in opscope-{cache,gen,probe,run}; do
        test -x "$prefix/bin/$program"
        man -M "$prefix/share/man" "$program" | grep -F -- --help
        bash -c 'source "$0" && complete -p "${0##*/}"' "$prefix/share/bash-completion/completions/$program"
    done
    man -M "$prefix/share/man" -w 3 libopscope

    opscope-probe --synth quantized --shape 256x512 -o w.bin
    opscope-gen --tensor w.bin --effort quick --batch 1,8 -o model.opscope
    opscope-run model.opscope --verify
    opscope-cache verify
    if opscope-run --simulator-folder; then
        opscope-gen --tensor w.bin --target cuda --arch sm_80 --time-limit 0 --batch 1 -o gpu.opscope
    fi

    example=$prefix/share/doc/opscope-gen/examples/linear.c
    read -ra bundle < <(PKG_CONFIG_PATH=model.opscope/lib/pkgconfig pkg-config --cflags --libs opscope-model)
    cc "$example" "${bundle[@]}" -o with-bundle
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
    read -ra installed < <(pkg-config --cflags --libs opscope)
    cc "$example" model.opscope/lib/libopscope-model.a "${installed[@]}" -idirafter model.opscope/include \
        -o with-installed
    [[ $(realpath "$(ldd with-installed | awk '/libopscope.so/ { print $3 }')") == "$prefix"/* ]]
    ./with-bundle model.opscope/weights.opw >y
    test "$(wc -l <y)" = 256
    ./with-installed model.opscope/weights.opw | cmp - y

    read -ra builtin < <(pkg-config --cflags --libs opscope-builtin opscope-pack)
    cc "${example%/*}/host.c" -pthread "${builtin[@]}" -o with-builtin
    tail -c +9 w.bin | ./with-builtin int8 256 512 | paste - y |
        awk '{ error += ($1 - $2) ^ 2; norm += $2 ^ 2 } END { exit !(NR == 256 && error < 0.001 * norm) }'
)

check_git() {
    clone
    install_tree
    run_main_job "$work/prefix"
}

check_tarball() {
    clone
    make -s -C "$work/source/build" dist
    mv "$work"/source/build/*.tar.gz "$work/release.tar.gz"
    rm -rf "$work/source"
    mkdir "$work/source"
    tar -xzf "$work/release.tar.gz" -C "$work/source" --strip-components=1
    configure
    install_tree
    run_main_job "$work/prefix"
}

check_deb() {
    [ ! -e /usr/bin/opscope-gen ] || fail "opscope-gen is installed already, and this would purge it"
    clone
    make -s -C "$work/source/build" deb
    mv "$work/source/build/deb" "$work/deb"
    rm -rf "$work/source"
    lintian --fail-on error,warning "$work"/deb/*.changes
    for file in "$work"/deb/*.deb; do
        dpkg-deb -x "$file" "$work/unpacked"
    done
    ! grep -rlF "$work" "$work/unpacked" || fail "those files name the folder that they were built in"
    ! dpkg-deb -f "$work"/deb/opscope-run_*.deb Depends | grep -iE 'llvm|clang|blas|lapack' ||
        fail "opscope-run depends on too much"

    mapfile -t packages < <(printf '%s\n' "$work"/deb/*.deb | sed 's|.*/||; s/_.*//')
    apt_get install --no-install-recommends "$work"/deb/*.deb
    run_main_job /usr
    purge
}

[ $# -gt 0 ] || set -- git tarball deb
exec 3>&2 4>&1 >"$work/log" 2>&1
trap finish EXIT
for way in "$@"; do
    [[ $way =~ ^(git|tarball|deb)$ ]] || fail "'$way' is not one of git, tarball, deb"
    SECONDS=0
    "check_$way"
    rm -rf "$work/prefix"
    echo "$way: passed in $SECONDS s" >&4
done
