"""The GPU kit and the audit, and that each can fail."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest
from support.helpers import BUILD, SOURCE, report, run, tool

TINY = ("--family", "int4-g128", "--shape", "64x256", "--batch", "2", "--share", "1/2")


def plant(name, old, new):
    text = (SOURCE / "templates/cuda" / name).read_text()
    assert text.count(old) == 1
    planted = Path("planted/cuda") / name
    planted.parent.mkdir(parents=True, exist_ok=True)
    planted.write_text(text.replace(old, new))
    return "--template-dir", "planted"


@pytest.mark.full
def test_the_archive_is_small_and_runs_anywhere():
    run("make", "-s", "-C", BUILD, "gpu-kit")
    archive = BUILD / "opscope-gpu-kit.tar.gz"
    assert archive.stat().st_size < 40e6
    with tarfile.open(archive) as files:
        files.extractall("moved here")
    kit = Path("moved here/opscope-gpu-kit")
    for binary in (kit / "opscope-kit", kit / "ptxsim/libcuda.so.1"):
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", binary).stdout)
        assert all(re.match(r"libc\.so|libm\.so|ld-linux", name) for name in needed), needed

    run(kit / "opscope-kit", *TINY)
    result = json.loads(Path("opscope-kit.json").read_text())
    assert result["passed"]
    assert result["verified"] == "simulator"
    assert {gate["outcome"] for gate in result["gates"]} == {"passed"}
    assert result["speeds"]["read_gbps"] is None
    assert [kernel["microseconds"] for kernel in result["speeds"]["kernels"]] == [None]


@pytest.mark.full
def test_the_hardware_path_on_a_simulator_that_poses_as_a_gpu():
    toolkit = Path(os.environ["NVCC"]).resolve().parent.parent
    posing = BUILD / "ptxsim-as-gpu"
    source = SOURCE / "tests/bench/mock_cublas.c"
    flags = ("-shared", "-fPIC", "-isystem", toolkit / "include")
    run("cc", *flags, source, posing / "libcuda.so.1", "-o", "libcublas.so.13")
    settings = {**os.environ, "LD_LIBRARY_PATH": f"{posing}:{Path.cwd()}"}
    result = report("kit", *TINY, env=settings)
    assert (result["verified"], result["arch"]) == ("device", "sm_80")
    assert result["loaded"] == "ptx"
    assert result["gates"][-1]["outcome"] == "not applicable"
    assert result["simulator"]["identical"] == result["simulator"]["outputs"] > 1000
    assert result["speeds"]["cublas"] == {"version": 130000}
    (kernel,) = result["speeds"]["kernels"]
    assert kernel["tried"] > 5
    assert min(kernel[field] for field in ("times_cublas", "share_of_bandwidth")) > 0


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "name", "old", "new", "message"),
    [
        ("int4", "mainloop/tensor_core.cuh", "slice_barrier();", "", "race"),
        (
            "int4",
            "mainloop/tensor_core.cuh",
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
    options = ("--no-speeds", "--family", family, "--share", "1/2")
    done = tool("kit", *options, *plant(name, old, new), status=1)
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
    unswizzled = plant("mainloop/multistage.cuh", "(chunk ^ token % 8)", "chunk")
    options = ("--family", "f16", "--shape", "64x256", "--batch", "16", "--effort", "quick")
    output = tool("audit", *options, *unswizzled, status=1).stdout
    assert "FAULT: bank conflicts  FAULT: idle SMs" in output
