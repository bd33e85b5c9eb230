"""The package loads neither damaged kernels nor a damaged runtime."""

import random
import shutil
from pathlib import Path

import pytest
from support.helpers import SOURCE, needs_x86_64, run


def assert_flips_are_refused(opscope, folder, library):
    file = folder / "lib" / library
    whole = file.read_bytes()
    for bit in random.Random(1).sample(range(8 * len(whole)), 20):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        file.write_bytes(damaged)
        with pytest.raises(opscope.Error, match=f"{library} is damaged"):
            opscope.Bundle(folder)
    file.write_bytes(whole)


@pytest.mark.full
def test_damage_is_refused_and_stripping_is_not(opscope, path):
    folder = Path(shutil.copytree(path, "copy"))
    libraries = ("libopscope.so", "libopscope-w.so")
    for library in libraries:
        assert_flips_are_refused(opscope, folder, library)
    run("strip", "-R", ".comment", *(folder / "lib" / library for library in libraries))
    assert list(opscope.Bundle(folder)) == ["w"]


@needs_x86_64
def test_the_first_release_s_libraries_are_held_to_their_manifest(opscope):
    run("tar", "-xf", SOURCE / "tests/samples/0.1.0.tar.xz", "--no-same-owner", "./model.opscope")
    folder = Path("model.opscope")
    for library in ("libopscope.so", "libopscope-model.so"):
        assert_flips_are_refused(opscope, folder, library)
    assert len(opscope.Bundle(folder)) > 0
