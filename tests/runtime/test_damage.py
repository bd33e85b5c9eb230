"""A damaged shared library is refused before it is loaded. One that a user changed still opens."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.entries import digest
from support.helpers import (
    BRIEF,
    BUILD,
    SOURCE,
    decode,
    gaussian,
    needs_x86_64,
    run,
    tool,
    write_bin,
)

BAD_FILE = 2
KERNELS = "lib/libopscope-model.so"
LLVM_PROGRAMS = Path(re.search(r'CLANG_PROGRAM "(.*)"', (BUILD / "config.h").read_text())[1]).parent


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A bundle, the library exported from its cache, and a program that opens either."""
    folder = tmp_path_factory.mktemp("damage")
    cache = ("--cache-dir", folder / "cache")
    weights = write_bin(folder / "w.bin", gaussian(20, 70))
    job = ("--format", "int8", "--activations", "float", *BRIEF)
    tool("gen", "--tensor", weights, *job, *cache, "-o", folder / "model")
    tool("cache", "export", *cache, "-o", folder / "exported", "--bundle-name", "model")
    sources = (SOURCE / "tests/bundle/linking/opener.c", folder / "model/lib/libopscope.a")
    run("cc", f"-I{SOURCE}", *sources, "-o", folder / "opener")
    return folder


@pytest.fixture
def bundle(built):
    return Path(shutil.copytree(built / "model", "model"))


def flipped(content, bit):
    damaged = bytearray(content)
    damaged[bit // 8] ^= 1 << bit % 8
    return damaged


def assert_refused(built, *arguments):
    message = run(built / "opener", *arguments, status=BAD_FILE).stderr
    assert f"{KERNELS} is damaged" in message
    assert "generate it again" in message


def assert_opens(built, folder, *arguments):
    sums = np.array(run(built / "opener", folder, *arguments).stdout.split(), float)
    expected = decode(bundle=arguments[0] if arguments else f"{folder}/weights.opw").sum(1)
    np.testing.assert_allclose(sums, expected, atol=0.2)


def assert_flips_are_refused(built, folder, bits, *arguments):
    whole = (folder / KERNELS).read_bytes()
    for bit in bits:
        (folder / KERNELS).write_bytes(flipped(whole, bit))
        assert_refused(built, folder, *arguments)
    (folder / KERNELS).write_bytes(whole)
    assert_opens(built, folder, *arguments)


def sample_bits(first_byte, last_byte, count):
    return random.Random(1).sample(range(8 * first_byte, 8 * last_byte), count)


@pytest.mark.parametrize("manifest", ["kept", "left behind"])
def test_any_flipped_bit_is_refused(built, bundle, manifest):
    if manifest != "kept":
        (bundle / "manifest.json").unlink()
    content = (bundle / KERNELS).read_bytes()
    anywhere, in_headers = sample_bits(0, len(content), 40), sample_bits(0, 1024, 20)
    seal = content.index(b"\1\0\0\0opscope\0") - 8
    in_each_word_of_seal = range(8 * seal, 8 * (seal + 44), 33)
    assert_flips_are_refused(built, bundle, [*anywhere, *in_headers, *in_each_word_of_seal])


def test_truncation_and_lost_pages_are_refused(built, bundle):
    (bundle / "manifest.json").unlink()
    whole = (bundle / KERNELS).read_bytes()
    cut = [whole[:size] for size in (0, 3, 64, 300, 4096, len(whole) // 2, len(whole) - 1)]
    zeroed = [
        whole[:at] + bytes(len(whole[at : at + 4096])) + whole[at + 4096 :]
        for at in range(0, len(whole), 4096)
    ]
    for content in {*cut, *zeroed} - {whole}:
        (bundle / KERNELS).write_bytes(content)
        assert_refused(built, bundle)


def test_an_exported_library_is_checked_when_its_table_is_loaded(built):
    library = Path(shutil.copytree(built / "exported", "exported"))
    bits = sample_bits(0, (library / KERNELS).stat().st_size, 10)
    assert_flips_are_refused(built, library, bits, built / "model/weights.opw")


def test_opscope_run_refuses_what_an_edited_manifest_does_not(built, bundle):
    """Its digests are checked first. Renewing those must not let the damage through."""
    content = (bundle / KERNELS).read_bytes()
    (bundle / KERNELS).write_bytes(flipped(content, 4 * len(content)))
    weights = built / "model/weights.opw"
    commands = (
        ("run", bundle, "--verify"),
        ("run", weights, "--kernels", bundle, "--verify"),
    )
    for command in commands:
        assert KERNELS in tool(*command, status=1).stderr
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"][KERNELS] = digest((bundle / KERNELS).read_bytes()).decode()
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    for command in commands:
        assert f"{KERNELS} is damaged" in tool(*command, status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        ("strip",),
        ("strip", "--strip-debug"),
        ("strip", "-R", ".comment", "-R", ".note", "--strip-unneeded"),  # as dh_strip does
        (LLVM_PROGRAMS / "llvm-objcopy",),  # which keeps the size, and not the bytes
        (LLVM_PROGRAMS / "llvm-strip",),
        (LLVM_PROGRAMS / "llvm-strip", "--strip-sections"),
    ],
    ids=["strip", "debug", "debian", "objcopy", "llvm", "no sections"],
)
def test_a_stripped_library_opens_and_is_still_checked(built, bundle, command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    code = re.search(
        r"LOAD +(\w+) \w+ \w+ (\w+) \w+ R E", run("readelf", "-lW", bundle / KERNELS).stdout
    )
    run(*command, bundle / KERNELS)
    start, size = (int(field, 16) for field in code.groups())
    program_headers = sample_bits(64, 64 + 4 * 56, 5)
    assert_flips_are_refused(
        built, bundle, [*sample_bits(start, start + size, 5), *program_headers]
    )


def test_a_library_that_is_linked_again_opens(built, bundle):
    whole_archive = (
        "-Wl,--whole-archive",
        bundle / "lib/libopscope-model.a",
        "-Wl,--no-whole-archive",
    )
    sources = ("-O1", "-fPIC", "-march=native", f"-I{bundle}/include", *bundle.glob("src/*.c"))
    for inputs in (whole_archive, sources):
        run("cc", "-shared", *inputs, "-o", bundle / KERNELS)
        assert_opens(built, bundle)


@needs_x86_64
def test_a_library_with_no_seal_is_checked_against_its_manifest(built):
    run("tar", "-xf", SOURCE / "tests/samples/0.1.0.tar.xz", "--no-same-owner", "./model.opscope")
    old = Path("model.opscope")
    assert_flips_are_refused(built, old, sample_bits(0, (old / KERNELS).stat().st_size, 20))

    run("strip", old / KERNELS)
    manifest = json.loads((old / "manifest.json").read_text())
    (old / "manifest.json").write_text(json.dumps(manifest, separators=(",", ":")))
    assert "take its line out" in run(built / "opener", old, status=BAD_FILE).stderr
    del manifest["files"][KERNELS]
    (old / "manifest.json").write_text(json.dumps(manifest))
    assert_opens(built, old)

    (old / KERNELS).write_bytes((old / KERNELS).read_bytes()[:8192])
    assert_refused(built, old)
