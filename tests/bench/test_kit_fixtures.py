"""The simulator gives the bits that GPUs gave for each matrix instruction."""

import json
import os
import sys

import numpy as np
import pytest
from support.gpus import POSING_AS_GPU, STAND_IN, driver, needs_cuda
from support.helpers import SOURCE, run
from support.tiers import ABSENT_HARDWARE

sys.path.append(str(SOURCE / "bench"))
from kit.instructions import instructions_of, ptx_of

pytestmark = needs_cuda
COMMITTED = sorted((SOURCE / "tests/bench/fixtures").glob("*.npz"))


def fixtures(*arguments, **settings):
    variables = driver(POSING_AS_GPU, PYTHONPATH=str(SOURCE / "bench"), **settings)
    command = (sys.executable, "-B", "-m", "kit.fixtures", *arguments)
    return json.loads(run(*command, env=variables).stdout)


def differences(path):
    """For each instruction, how many outputs the simulator gives other bits for."""
    compared = fixtures("replay", path, STAND_IN / "libcuda.so.1")
    assert compared
    return {name: one["outputs"] - one["identical"] for name, one in compared.items()}


def test_the_simulator_matches_every_recorded_gpu():
    if not COMMITTED:
        pytest.skip(f"{ABSENT_HARDWARE}no GPU has recorded fixtures yet")
    for path in COMMITTED:
        assert not str(np.load(path)["card"]).startswith("PTX simulator")
        assert {name: count for name, count in differences(path).items() if count} == {}, path


def test_a_replay_finds_one_wrong_bit_and_a_wrong_layout():
    assert fixtures("record", "posed.npz", PTXSIM_DEVICES="sm_90") == {}
    none = {instruction.name: 0 for instruction in instructions_of(90)}
    assert differences("posed.npz") == none

    arrays = dict(np.load("posed.npz"))
    assert np.isfinite(arrays["mma.e4m3/outputs"].view(np.float32)).all()
    arrays["mma.bf16/outputs"][3, 5, 1] ^= 1
    arrays["mma.s8/ptx"] = str(arrays["mma.s8/ptx"]).replace("{w4, w5}", "{w5, w4}")
    np.savez("planted.npz", **arrays)
    assert differences("planted.npz") == none | {"mma.bf16": 1, "mma.s8": 1024}


@pytest.mark.full
def test_nvidia_s_assembler_takes_every_kernel(tmp_path):
    ptxas = os.path.realpath(os.environ["NVCC"]).removesuffix("nvcc") + "ptxas"
    instructions = instructions_of(90)
    assert sum(one.family == "wgmma" for one in instructions) == len(instructions) / 2
    for instruction in instructions:
        (tmp_path / "kernel.ptx").write_text(ptx_of(instruction, 90))
        run(ptxas, "-arch", "sm_90a", "kernel.ptx")
