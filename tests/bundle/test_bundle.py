"""Bundles link, move, and are replaced whole or not at all."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.helpers import (
    BRIEF,
    BUILD,
    SOURCE,
    decode,
    gaussian,
    generate,
    needs_avx2,
    run,
    snapshot,
    tool,
    write_bin,
)

EXAMPLE = SOURCE / "examples" / "linear.c"


@pytest.fixture
def bundle():
    generate(gaussian(20, 70), "--activations", "float", "-o", "model.opscope")
    return Path("model.opscope").rename("moved elsewhere").resolve()


def check_example(program, bundle):
    printed = run(program, bundle / "weights.opw").stdout.split()
    np.testing.assert_allclose(np.array(printed, float), decode(bundle=bundle).sum(1), atol=1e-3)
    assert "LLVM" not in run("ldd", program).stdout


def test_example_links_with_cc_and_pkg_config(bundle):
    settings = {**os.environ, "PKG_CONFIG_PATH": str(bundle / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "opscope-model", env=settings).stdout
    run("cc", EXAMPLE, *shlex.split(flags))
    check_example("./a.out", bundle)
    assert len(EXAMPLE.read_text().splitlines()) <= 30


def test_example_links_with_cmake(bundle):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(example C)\n"
        f'find_package(opscope-model REQUIRED)\nadd_executable(linear "{EXAMPLE}")\n'
        "target_link_libraries(linear opscope::model)\n"
    )
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={bundle}")
    run("cmake", "--build", "out")
    check_example("out/linear", bundle)


@pytest.mark.full
@needs_avx2
@pytest.mark.parametrize(
    "name", ["int4-g32z", "int8", "sparse24-lut4", "fp8-e4m3", "lut6+outliers"]
)
def test_sources_build_with_cc_or_name_the_instruction_set(name):
    bundle = Path("model.opscope")
    generate(gaussian(20, 70), "--format", name, "--arch", "avx2", "--batch", "1,64", "-o", bundle)
    sources = (EXAMPLE, f"-I{bundle}/include", *bundle.glob("src/[!l]*.c"))
    assert "needs AVX2" in run("cc", "-E", *sources, status=1).stderr
    run("cc", "-O2", "-mavx2", "-mfma", "-mf16c", *sources, bundle / "lib/libopscope.a")
    check_example("./a.out", bundle)


def test_libraries_export_one_symbol_and_need_only_libc(bundle):
    for option, name in (("-g", "libopscope-model.a"), ("-D", "libopscope-model.so")):
        symbols = run("nm", option, "--format=just-symbols", bundle / "lib" / name).stdout
        assert symbols.split() == ["model_kernels"]
    dynamic = run("readelf", "-d", bundle / "lib" / "libopscope.so").stdout
    needed = {line.split("[")[1].split(".")[0] for line in dynamic.splitlines() if "NEEDED" in line}
    assert all(name == "libc" or name.startswith("ld-linux") for name in needed)
    linked = run("ldd", BUILD / "opscope-run").stdout
    assert not any(name in linked for name in ("LLVM", "clang", "blas"))


def test_same_choices_give_the_same_bytes():
    generate(gaussian(20, 70), "-o", "one/w.opscope")
    generate(gaussian(20, 70), "-o", "two/w.opscope")
    assert snapshot("one") == snapshot("two")
    manifest = Path("one/w.opscope/manifest.json").read_text()
    assert "microseconds" not in manifest
    assert str(Path.cwd()) not in manifest
    assert set(json.loads(manifest)["files"]) | {"manifest.json"} == set(snapshot("one/w.opscope"))


def test_bundle_is_replaced_whole():
    generate(gaussian(20, 70), "--bundle-name", "old")
    generate(gaussian(9, 40))
    assert not any("old" in name for name in snapshot("w.opscope"))
    assert decode().shape == (9, 40)
    assert not list(Path().glob(".*"))


def test_failed_run_leaves_the_bundle_untouched():
    generate(gaussian(20, 70))
    before = snapshot("w.opscope")
    tool("gen", "--tensor", "w.npy", "--format", "int2", "--max-error", "0.01", status=1)
    assert snapshot("w.opscope") == before
    assert not list(Path().glob(".*"))


def test_interrupted_run_leaves_nothing_behind():
    generate(gaussian(200, 700))
    before = snapshot("w.opscope")
    command = [BUILD / "opscope-gen", "--tensor", "w.npy", "--effort", "exhaustive"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("tuning" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == -signal.SIGTERM
    assert snapshot("w.opscope") == before
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("stranger", ["notes.txt", "lib/mine.so", "src/extra/main.c"])
def test_files_added_to_a_bundle_are_never_deleted(stranger):
    generate(gaussian(20, 70))
    path = Path("w.opscope") / stranger
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    before = snapshot("w.opscope")
    done = tool("gen", "--tensor", "w.npy", "--format", "f16", *BRIEF, status=2)
    assert "not a bundle's file" in done.stderr
    assert snapshot("w.opscope") == before


def test_output_that_is_no_bundle_is_refused():
    write_bin("w.bin", gaussian(8, 32))
    Path("project").mkdir()
    Path("project/manifest.json").write_text('{"files": {"manifest.json": ""}}')
    before = snapshot(".")
    for output in ("project", "w.bin", ".", "w.bin/inside"):
        assert "-o" in tool("gen", "--tensor", "w.bin", "-o", output, status=2).stderr
    assert snapshot(".") == before


def test_empty_folders_and_links_are_usable():
    Path("real").mkdir()
    Path("link").symlink_to("real")
    generate(gaussian(8, 32), "-o", "link/.")
    assert Path("link").is_symlink()
    assert Path("real/lib/libopscope-link.a").exists()


@pytest.mark.parametrize("name", ["weights.opw", "lib/libopscope-w.so"])
def test_damage_is_noticed_and_mended(name):
    generate(gaussian(20, 70))
    shutil.copytree("w.opscope", "whole")
    path = Path("w.opscope") / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    done = tool("run", "w.opscope", "--verify", status=1)
    assert name in done.stderr
    generate(gaussian(20, 70))
    assert snapshot("w.opscope") == snapshot("whole")


def test_a_later_release_s_bundle_is_not_replaced():
    generate(gaussian(20, 70))
    manifest = Path("w.opscope/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 1000}))
    before = snapshot("w.opscope")
    assert "upgrade" in tool("gen", "--tensor", "w.npy", status=2).stderr
    assert snapshot("w.opscope") == before
    manifest.write_text('{"version": 1000}')  # another program's
    assert "left untouched" in tool("gen", "--tensor", "w.npy", status=2).stderr
