"""An exported library runs weights that it never saw, and those need no compiler."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from support.entries import edit_search, entries, read_entry
from support.gpus import needs_cuda
from support.helpers import (
    BRIEF,
    BUILD,
    SOURCE,
    error,
    gaussian,
    multiply,
    needs_avx2,
    product,
    report,
    run,
    snapshot,
    tool,
    write_bin,
)
from support.lavapipe import lavapipe, needs_vulkan

NO_COMPILER = {"PATH": "/nowhere", "OPSCOPE_CLANG": "/nowhere/clang", "LD_DEBUG": "files"}


def without_compiler(name, *arguments):
    done = tool(name, *arguments, env={**NO_COMPILER, "OPSCOPE_CACHE_DIR": "cache"})
    assert "libc.so" in done.stderr
    assert "libLLVM" not in done.stderr
    assert "libclang" not in done.stderr
    return done


def with_outliers(count, seed):
    weights = gaussian(32, 256, seed)
    weights[:, :count] *= 40
    return weights


def exported(*arguments, **options):
    return report("cache", "export", "-o", "model", *arguments, **options)["plans"]


def test_a_fine_tune_runs_with_no_compiler():
    base = {"up": gaussian(48, 32), "down": gaussian(32, 48, seed=1)}
    np.savez("base.npz", **base)
    tool("gen", "--tensor", "base.npz", "--batch", "1,16", "--time-limit", "0")
    assert [(plan["rows"], plan["batch"], plan["verified"]) for plan in exported()] == [
        (rows, batch, "device") for rows in (32, 48) for batch in (1, 16)
    ]
    assert not Path("model/weights.opw").exists()
    flags = run(
        "pkg-config",
        "--cflags",
        "--libs",
        "opscope-model",
        env={**os.environ, "PKG_CONFIG_PATH": "model/lib/pkgconfig"},
    )
    run("cc", SOURCE / "examples/linear.c", *shlex.split(flags.stdout))

    tuned = {
        name: weights + 0.3 * gaussian(*weights.shape, seed=7) for name, weights in base.items()
    }
    np.savez("tuned.npz", **tuned)
    without_compiler("gen", "--tensor", "tuned.npz", "--weights-only")
    assert snapshot("tuned.opscope").keys() == {"weights.opw", "manifest.json"}
    printed = run("./a.out", "tuned.opscope/weights.opw", env=NO_COMPILER).stdout
    assert error(np.array(printed.split(), float), tuned["up"].sum(axis=1)) < 0.02
    without_compiler("run", "tuned.opscope", "--kernels", "model", "--verify")
    for m in (1, 5, 40):
        x = gaussian(m, 48)
        y = multiply(x, "--kernels", "model", "--name", "down", bundle="tuned.opscope")
        assert error(y, product(x, tuned["down"])) < 0.02
    assert report("gen", "--tensor", "tuned.npz", "--weights-only")["bundle"]["was_up_to_date"]


def test_weights_only_gives_the_bundles_own_weights():
    write_bin("w.bin", gaussian(32, 64))
    tool("gen", "--tensor", "w.bin", *BRIEF)
    tool("gen", "--tensor", "w.bin", "--weights-only", "-o", "alone", "--cache-dir", "other")
    assert Path("alone/weights.opw").read_bytes() == Path("w.opscope/weights.opw").read_bytes()


def test_kernels_holds_a_fine_tune_to_the_librarys_formats():
    np.save("w.npy", with_outliers(3, seed=0))
    forced = ("--format", "int8+outliers")
    assert report("gen", "--tensor", "w.npy", *forced, *BRIEF)["tensors"][0]["storage"].endswith(
        "columns=3"
    )
    exported()
    tuned = with_outliers(2, seed=1)
    np.save("tuned.npy", tuned)
    options = ("--tensor", "tuned.npy", "--weights-only")
    tool("gen", *options, *forced)
    assert (
        "columns=2"
        in tool("run", "tuned.opscope", "--kernels", "model", "--verify", status=3).stderr
    )
    assert report("gen", *options, "--kernels", "model")["tensors"][0]["storage"].endswith(
        "columns=3"
    )
    x = gaussian(4, 256)
    assert (
        error(multiply(x, "--kernels", "model", bundle="tuned.opscope"), product(x, tuned)) < 0.02
    )
    assert (
        "no plans for 256 x 32"
        in tool("gen", *options, "--kernels", "model", "--transpose", status=2).stderr
    )
    assert (
        "has no kernels"
        in tool("gen", *options, "--kernels", "tuned.opscope", "-o", "x", status=2).stderr
    )


def test_neither_half_replaces_the_other():
    write_bin("w.bin", gaussian(32, 64))
    tool("gen", "--tensor", "w.bin", *BRIEF)
    exported()
    before = snapshot("w.opscope"), snapshot("model")
    assert "holds weights" in tool("cache", "export", "-o", "w.opscope", status=2).stderr
    for folder in ("w.opscope", "model"):
        assert (
            "holds kernels"
            in tool("gen", "--tensor", "w.bin", "--weights-only", "-o", folder, status=2).stderr
        )
    exported()
    assert (snapshot("w.opscope"), snapshot("model")) == before


def test_an_export_has_the_table_of_the_bundle():
    write_bin("w.bin", gaussian(32, 64))
    tool(
        "gen",
        "--tensor",
        "w.bin",
        "--batch",
        "1,4,16",
        "--time-limit",
        "0",
        "--bundle-name",
        "model",
    )
    exported()
    assert snapshot("model/lib") == snapshot("w.opscope/lib")


def test_among_rivals_the_most_fitting_search_is_exported():
    write_bin("w.bin", gaussian(32, 64))
    for threads in ("7", "9"):
        tool("gen", "--tensor", "w.bin", *BRIEF, "--threads", threads)
    tool("gen", "--tensor", "w.bin", *BRIEF)
    assert [plan["threads"] for plan in exported("--threads", "7")] == [7]
    (own,) = exported()
    assert own["threads"] not in (7, 9)
    entry = Path("cache/searches", own["key"])
    edit_search(entry, subject={**json.loads(read_entry(entry))["subject"], "tools": "older"})
    assert exported()[0]["threads"] in (7, 9)
    assert exported(own["key"])[0]["key"] == own["key"]  # an earlier release's is still of use
    for path in entries("searches"):
        edit_search(path, finalists=["gone"])
    assert "no kernel gone" in tool("cache", "export", status=2).stderr


@pytest.mark.full
@needs_avx2
def test_one_library_has_one_family_and_any_io_types():
    write_bin("w.bin", gaussian(32, 64))
    for arguments in (
        ("--arch", "neon"),
        ("--arch", "avx2", "--io-type", "f16"),
        ("--arch", "avx2"),
    ):
        tool("gen", "--tensor", "w.bin", *BRIEF, *arguments)
    done = tool("cache", "export", "--json")
    assert [(plan["arch"], plan["io_type"]) for plan in json.loads(done.stdout)["plans"]] == [
        ("avx2", "f32"),
        ("avx2", "f16"),
    ]
    assert "another family" in done.stderr
    x = gaussian(4, 64)
    for io_type in ("f32", "f16"):
        for arch in ("avx2", "portable"):
            choice = ("--kernels", "exported.opscope", "--io-type", io_type, "--arch", arch)
            y = multiply(x, *choice)
            assert error(y, product(x, gaussian(32, 64))) < 0.02
            assert (y == y.astype(np.float16)).all() == (io_type == "f16")
    cross = report("cache", "export", "--arch", "neon")
    assert (cross["library"]["cross_family"], cross["plans"][0]["verified"]) == (
        "aarch64",
        "emulator",
    )
    assert report("cache", "verify")["verified"] == {
        "device": 2,
        "simulator": 0,
        "emulator": 1,
        "none": 0,
    }


@needs_cuda
@needs_vulkan
def test_one_library_serves_every_target():
    write_bin("w.bin", gaussian(32, 64))
    targets = ("--target", "cpu,cuda,vulkan")
    tool(
        "gen",
        "--tensor",
        "w.bin",
        *BRIEF,
        *targets,
        "--arch",
        "portable,sm_80,core",
        env=lavapipe(),
    )
    assert [plan["verified"] for plan in exported(env=lavapipe())] == [
        "device",
        "simulator",
        "device",
    ]
    tuned = gaussian(32, 64, seed=1)
    write_bin("tuned.bin", tuned)
    without_compiler(
        "gen", "--tensor", "tuned.bin", "--weights-only", *targets, "--kernels", "model"
    )
    x = gaussian(4, 64)
    np.save("x.npy", x)
    for target in ("cpu", "cuda", "vulkan"):
        tool(
            "run",
            "tuned.opscope",
            "--kernels",
            "model",
            "--target",
            target,
            "--input",
            "x.npy",
            "--output",
            "y.npy",
            env=lavapipe(),
        )
        assert error(np.load("y.npy"), product(x, tuned)) < 0.02
    assert report("cache", "list", "--threads", "7")["searches"] == []
    assert [plan["target"] for plan in exported("--target", "ptx", "--threads", "7")] == ["cuda"]
    assert (
        "--target"
        in tool(
            "gen", "--tensor", "tuned.bin", "--weights-only", "--kernels", "model", status=2
        ).stderr
    )


@pytest.mark.parametrize("magnitude", [1e-9, 1e7])
def test_weights_that_the_librarys_scales_cannot_hold_are_refused(magnitude):
    write_bin("w.bin", gaussian(32, 64))
    tool("gen", "--tensor", "w.bin", *BRIEF, "--format", "int4-g32")
    write_bin("far.bin", magnitude * gaussian(32, 64))
    done = tool("gen", "--tensor", "far.bin", "--weights-only", "--kernels", "w.opscope", status=2)
    assert "f32 scales" in done.stderr


def test_open_plans_serve_any_shape():
    library = BUILD / "builtin-kernels"
    weights = {"ragged": gaussian(37, 100), "two": with_outliers(2, 1), "five": with_outliers(5, 2)}
    np.savez("w.npz", **weights)
    alone = ("w.npz", "--weights-only", "--kernels", library)
    found = {tensor["name"]: tensor["storage"] for tensor in report("gen", *alone)["tensors"]}
    assert found == {
        "ragged": "int8",
        "two": "int8+outliers,columns=2",
        "five": "int8+outliers,columns=5",
    }
    for name, matrix in weights.items():
        x = gaussian(3, matrix.shape[1], seed=9)
        assert error(multiply(x, "--kernels", library, "--name", name), product(x, matrix)) < 0.02
    verified = tool("run", "w.opscope", "--kernels", library, "--verify", "--name", "five").stdout
    assert int(verified.split()[1]) > 1
    named = report("gen", *alone, "--name", "ragged", "--format", "int8+outliers")
    assert named["tensors"][0]["storage"] == "int8+outliers,columns=1"
    assert "no plan for int3" in report("gen", *alone, "--format", "int3", status=2)["error"]
    assert "is a kernel library" in tool("run", library, "--verify", status=2).stderr
