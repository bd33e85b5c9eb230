"""A fault planted in the CUDA templates costs the candidates that have it, and no others."""

import json
from pathlib import Path

import pytest
from support.gpus import POSING_AS_GPU, STAND_IN, driver, kernels, needs_cuda, plant_cuda
from support.helpers import (
    decode,
    error,
    gaussian,
    multiply,
    product,
    report,
    tool,
    write_bin,
)

pytestmark = needs_cuda
OPTIONS = (
    "--tensor",
    "w.bin",
    "--target",
    "cuda",
    "--arch",
    "sm_75",
    "--batch",
    "2",
    "--effort",
    "quick",
)
SLICED_K = "mainloop/sliced_k.cuh"
BLOCK_EPILOGUE = "INLINE void block_epilogue(const Launch &launch, const BlockTile &block) {\n"
Y_END = "launch.output + ((launch.m - 1) * launch.output_stride + launch.n) * 2"

# Code for the start of block_epilogue(), and the messages of the simulator and of a GPU.
FAULTS = {
    "wrong result": ("if (threadIdx.x == 0) *shared_accumulator(0, 0, 0) += 1;", "Y[", "Y["),
    "out of bounds": (
        f"if (blockIdx.x + threadIdx.x == 0) *(short *)({Y_END}) = 0;",
        "line",
        "wrote outside Y, after it",
    ),
    "hang": (
        "while (*(volatile const u8 *)launch.weights != launch.m + 999) {}",
        "did not finish",
        "did not finish",
    ),
}


def tiling(*options):
    """A condition that holds in the best kernel for these options."""
    report("gen", *options, "--time-limit", "0", "--cache-dir", "apart", env=driver(STAND_IN))
    (source,) = Path("w.opscope/src").glob("*.cu")
    defined = dict(
        line.split()[1:3] for line in source.read_text().splitlines() if line.startswith("#define ")
    )
    return " && ".join(f"{name} == {defined[name]}" for name in ("BLOCK_M", "BLOCK_N", "SLICE_K"))


def check_the_winner(done, message):
    (kernel,) = kernels(json.loads(done.stdout))
    warnings = [line for line in done.stderr.splitlines() if "rejected" in line]
    assert 0 < kernel["rejected"] == len(warnings) < kernel["tried"]
    assert all(message in line for line in warnings)
    assert not any(f"kernel {kernel['kernel']} for" in line for line in warnings)
    weights = decode()
    x = gaussian(2, weights.shape[1], seed=1)
    assert error(multiply(x), product(x, weights)) < 1e-3


@pytest.mark.full
@pytest.mark.parametrize("folder", [STAND_IN, POSING_AS_GPU], ids=["simulator", "gpu"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_candidate_is_rejected_and_another_wins(fault, folder):
    write_bin("w.bin", gaussian(40, 128))
    code, *messages = FAULTS[fault]
    plant_cuda(
        SLICED_K,
        BLOCK_EPILOGUE,
        f"{BLOCK_EPILOGUE}if ({tiling(*OPTIONS)}) {{ __syncthreads(); {code} }}\n",
    )
    done = tool(
        "gen",
        *OPTIONS,
        "--template-dir",
        "templates",
        "--json",
        env=driver(folder, PTXSIM_DEVICES="sm_75"),
    )
    check_the_winner(done, messages[folder == POSING_AS_GPU])


@pytest.mark.full
def test_a_fault_that_only_the_real_shape_has_is_caught_in_its_last_tile():
    write_bin("w.bin", gaussian(4100, 1024))
    options = (*OPTIONS, "--format", "int8")
    code = f"if (block.first_n_frag + BLOCK_N_FRAGS > 256) {FAULTS['wrong result'][0]}"
    plant_cuda(
        SLICED_K,
        BLOCK_EPILOGUE,
        f"{BLOCK_EPILOGUE}if ({tiling(*options)}) {{ __syncthreads(); {code} }}\n",
    )
    done = tool(
        "gen",
        *options,
        "--time-limit",
        "0",
        "--template-dir",
        "templates",
        "--json",
        env=driver(STAND_IN),
    )
    check_the_winner(done, "[4096]")


def test_counters_that_are_left_in_the_workspace_are_caught():
    planted = plant_cuda("split_k.cuh", "*counter = 0;", ";")
    options = ("--target", "cuda", "--arch", "sm_80", "--format", "int8", "--batch", "16")
    weights = write_bin("w.bin", gaussian(40, 4096))
    done = tool("gen", weights, *options, "--time-limit", "0", *planted, env=driver(STAND_IN))
    (first, *_) = (line for line in done.stderr.splitlines() if "rejected" in line)
    assert "-split" in first
    assert "of 2 rows is" in first


def test_an_instruction_that_fails_its_selftest_is_not_used():
    write_bin("w.bin", gaussian(40, 128))
    fault = (
        f"if (W_OPERAND_TYPE == F16 && !SPARSE) {{ __syncthreads(); {FAULTS['wrong result'][0]} }}"
    )
    code = f"#ifdef STAGES\n{fault}\n#endif\n"
    plant_cuda(SLICED_K, BLOCK_EPILOGUE, BLOCK_EPILOGUE + code)
    options = ("--tensor", "w.bin", "--target", "cuda", "--batch", "16", "--time-limit", "0")
    done = tool(
        "gen",
        *options,
        "--template-dir",
        "templates",
        "--json",
        env=driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_80"),
    )
    result = json.loads(done.stdout)
    (failed,) = [gate["instruction"] for gate in result["gates"] if gate["outcome"] == "failed"]
    assert f"warning: {failed} fails on" in done.stderr
    assert kernels(result)[0]["rejected"] == 0
    assert not kernels(result)[0]["kernel"].startswith(failed)
