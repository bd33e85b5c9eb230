"""The GPU kit and the audit, and that each can fail."""

import json
import os
import re
import sys
import tarfile
from pathlib import Path

import pytest
from support.gpus import build_altered_gpu, configured, driver, needs_cuda, plant_cuda
from support.helpers import BUILD, gaussian, report, run, snapshot, tool, write_bin
from support.lavapipe import lavapipe

# It runs the program, and racecheck finds a hazard in any product of 2:4 weights.
SANITIZER = """#!/bin/sh
tool=$2 status=$4
shift 4
"$@" || exit
if [ $tool = racecheck ] && grep -q sparse24 w.opscope/manifest.json; then
    echo "========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)"
    exit $status
fi
echo "========= ERROR SUMMARY: 0 errors"
"""


def build_exclusive_gpu(folder):
    """The simulator, posing as a GPU that allows one context at a time."""
    replaced = {
        "cuDevicePrimaryCtxRetain": "real_retain",
        "cuDevicePrimaryCtxRelease_v2": "real_release",
    }
    build_altered_gpu(folder, "tests/bench/exclusive_gpu.c", replaced)
    return {"EXCLUSIVE_LOG": str(Path("contexts").resolve()), "PTXSIM_DEVICES": "sm_80"}


def contexts():
    return set(Path("contexts").read_text().split())


def unpack_archive():
    run("make", "-s", "-C", BUILD, "gpu-kit", f"PYTHON={sys.executable}")
    archive = BUILD / "opscope-gpu-kit.tar.gz"
    assert archive.stat().st_size < 40e6
    with tarfile.open(archive) as files:
        files.extractall("moved here")
    kit = Path("moved here/opscope-gpu-kit").resolve()
    loaded = run("ldd", *kit.glob("opscope-*")).stdout
    outside = set(re.findall(rf"(\S+)\.so\S* => (?!{re.escape(str(kit))})", loaded))
    assert outside <= {"libc", "libm", "libdl", "librt", "libpthread"}
    return kit


@pytest.mark.full
def test_the_archive_rehearses_with_no_clang_and_one_context_at_a_time():
    kit = unpack_archive()
    Path("compute-sanitizer").write_text(SANITIZER)
    Path("compute-sanitizer").chmod(0o755)
    variables = lavapipe() | build_exclusive_gpu(kit / "ptxsim-as-gpu")
    variables |= {
        "OPSCOPE_CLANG": "/nowhere/clang",
        "PYTHON": sys.executable,
        "PATH": f"{Path.cwd()}:{os.environ['PATH']}",
        "CUDA_HOME": str(Path(configured("NVCC")).resolve().parents[1]),
    }
    stage = (kit / "gpu-kit", "first", "--rehearse", "--only", "cuda/*", "--only", "vulkan/*")
    assert "simulated: 1 passed" in run(*stage, "--seconds", 70, env=variables, status=75).stdout

    Path("first").rename("carried")
    globs = ("cuda/*", "vulkan/*", "product/[cev]*", "*/ternary/*", "product/*/sparse24-int4*")
    stage = (kit / "gpu-kit", "carried", "--rehearse", *(f"--only={glob}" for glob in globs))
    assert "cuda/fixtures" not in run(*stage, env=variables, status=1).stdout
    assert set(snapshot("carried")) == {"fixtures.npz", "log.txt", "results.json"}
    saved = json.loads(Path("carried/results.json").read_text())
    tasks = {name: one for name, one in saved["tasks"].items() if name not in saved["pending"]}
    assert (len(tasks), saved["passed"], saved["simulated"]) == (9, False, True)
    (hazard,) = [task["reason"] for task in tasks.values() if task["status"] != "passed"]
    assert "racecheck ended with status 99: RACECHECK SUMMARY: 1 hazard" in hazard
    assert contexts() == {"opened"}

    opened = "import opscope; print(opscope.__file__)"
    variables["PYTHONPATH"] = str(kit / "python")
    assert str(kit) in run(sys.executable, "-c", opened, env=variables).stdout


@pytest.mark.full
def test_threads_and_tuners_take_turns_with_a_gpu():
    variables = driver(Path("exclusive").resolve(), **build_exclusive_gpu(Path("exclusive")))
    result = report("kit", "--family", "*int4-g128", env=variables)  # more than one thread's share
    assert (result["verified"], result["arch"], result["loaded"]) == ("device", "sm_80", "ptx")
    assert (result["passed"], result["formats"]["tried"]) == (True, 6)
    assert result["gates"][-1]["outcome"] == "not applicable"
    assert result["simulator"]["identical"] == result["simulator"]["outputs"] > 1000

    options = ("--target", "cuda", "--arch", "sm_80,sm_75", "--batch", "2", "--effort", "quick")
    tool("gen", write_bin("w.bin", gaussian(32, 256)), *options, env=variables)
    assert contexts() == {"opened"}

    # The same run fails while another process has a context.
    held = ("flock", "contexts", BUILD / "opscope-run", "w.opscope", "--verify")
    assert "(46)" in run(*held, env=variables, status=4).stderr
    assert contexts() == {"opened", "refused"}


@needs_cuda
def test_kernels_that_the_deadline_cuts_off_are_listed_and_fail_the_run():
    tool("kit", "--arch", "sm_75", "--family", "lut4*", "--time-limit", "0", status=1)
    result = json.loads(Path("opscope-kit.json").read_text())
    assert (result["passed"], result["formats"]["tried"]) == (False, 0)
    families = [check["family"] for check in result["formats"]["cut_off"]]
    assert families == ["lut4"] * 3 + ["lut4-g64.exact"] * 3 + ["lut4-row"] * 3


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "name", "old", "new", "message"),
    [
        ("int4", "mainloop/mma.cuh", "slice_barrier();", "", "race"),
        (
            "int4",
            "mainloop/mma.cuh",
            "cp_async_wait<STAGES - 2>",
            "cp_async_wait<STAGES>",
            "cp.async",
        ),
        ("int4", "mainloop/multistage.cuh", "block.m == BLOCK_M", "true", "out-of-bounds"),
        ("int4", "dequantize/affine.cuh", "1 << (CODE_BITS - 1)", "7", "Y["),
        ("sparse24-int8", "operands/16bit.cuh", "mma_sparse<1>", "mma_sparse<0>", "Y["),
        ("int4-g32.int8", "pack_x.cuh", "values[2 * i + 8]", "values[2 * i + 9]", "Y["),
        ("q4_k", "weight_tile.cuh", "record + 16 * sizeof(u16)", "record", "Y["),
        ("q6_k", "weight_tile.cuh", "0x47008080", "0x47008000", "Y["),
        (
            "int4-g128z.gathered",
            "pack_x.cuh",
            "columns.gathered[i]",
            "columns.gathered[i ^ 1]",
            "Y[",
        ),
    ],
)
def test_the_kit_reports_a_planted_fault(family, name, old, new, message):
    options = ("--family", family, "--share", "1/2")
    done = tool("kit", *options, *plant_cuda(name, old, new), status=1)
    result = json.loads(Path("opscope-kit.json").read_text())
    assert not result["passed"]
    assert message in done.stderr
    assert result["formats"]["failures"] or "failed" in [
        gate["outcome"] for gate in result["gates"]
    ]


@pytest.mark.full
def test_int4_winners_pass_the_audit():
    rows = report("audit", "--family", "int4-g128", "--effort", "quick")["kernels"]
    assert [(row["batch"], row["faults"]) for row in rows] == [(1, []), (16, []), (512, [])]
    assert all(row["opcode"] == "HMMA.16816.F32" for row in rows)
    # Dequantizing 16 x 16 weights takes nine instructions, which a larger M amortizes further.
    per_mma = [row["instructions"] / row["mma"] for row in rows]
    assert per_mma[0] > per_mma[1] > 1 + 9 / 2 > per_mma[2] > 1


@pytest.mark.full
def test_the_audit_finds_bank_conflicts_and_idle_multiprocessors():
    unswizzled = plant_cuda("mainloop/multistage.cuh", "(chunk ^ token % 8)", "chunk")
    options = ("--family", "f16", "--shape", "64x256", "--batch", "16", "--effort", "quick")
    output = tool("audit", *options, *unswizzled, status=1).stdout
    assert "FAULT: bank conflicts  FAULT: idle SMs" in output
