"""Every format's CUDA kernels, on the simulator."""

import numpy as np
import pytest
from support.gpus import plant_cuda
from support.helpers import (
    SEED,
    TESTS_ALL,
    decode,
    error,
    gaussian,
    generate,
    multiply,
    product,
    report,
)

FAMILIES = 27
NUMPY_F32_ERROR = 3e-7  # on Gaussian matrices with K = 4096
MMA_16BIT = {"mma.f16", "mma.bf16", "mma.sp.f16", "mma.sp.bf16"}


def verify(arch, *arguments):
    kit = report("kit", "--arch", arch, *arguments)
    assert kit["passed"]
    assert kit["formats"]["failures"] == []
    assert sum(kit["formats"]["passed"].values()) == kit["formats"]["tried"]
    return kit["formats"]


# Each has its share of the pairs of axes. In the sample, those with no new instruction have none.
INSTRUCTIONS = {"sm_75": set(), "sm_80": MMA_16BIT | {"mma.s8"}}
INSTRUCTIONS["sm_89"] = INSTRUCTIONS["sm_80"] | {"mma.fp8"}
INSTRUCTIONS["sm_90a"] = {f"wg{name}" for name in INSTRUCTIONS["sm_89"]}
if TESTS_ALL:
    INSTRUCTIONS |= {"sm_86": INSTRUCTIONS["sm_80"], "sm_90": INSTRUCTIONS["sm_89"]}
SHARES = 6 if TESTS_ALL else 21
# A share's number modulo 3 picks each family's batch size, so the seed moves it in steps of 3.
FIRST_SHARE = 1 if TESTS_ALL else 1 + 3 * SEED % SHARES
OTHERS = [arch for arch in ("sm_86", "sm_90", "sm_100", "sm_120") if arch not in INSTRUCTIONS]


@pytest.mark.full
@pytest.mark.parametrize("arch", INSTRUCTIONS)
def test_each_family_and_a_share_of_all_pairs_of_axes(arch):
    share = (FIRST_SHARE - 1 + list(INSTRUCTIONS).index(arch)) % SHARES + 1
    formats = verify(arch, "--share", f"{share}/{SHARES}")
    assert formats["tried"] >= FAMILIES + 180 // SHARES
    assert set(formats["passed"]) - {"cores"} == INSTRUCTIONS[arch]


@pytest.mark.full
@pytest.mark.parametrize("arch", OTHERS)
def test_families_on_other_architectures(arch):
    glob, count = ("*", FAMILIES) if TESTS_ALL else ("fp8*", 2)
    share = OTHERS.index(arch) % 2 + 1
    assert verify(arch, "--family", glob, "--share", f"{share}/2")["tried"] == count


def round_to_int8_blocks(x):
    blocks = x.reshape(len(x), -1, 32)
    scales = np.abs(blocks).max(axis=2, keepdims=True) / np.float32(127)
    return (np.rint(blocks / scales) * scales).reshape(x.shape)


@pytest.mark.full
@pytest.mark.parametrize(
    ("m", "n", "k"), [(16, 16, 64), (32, 64, 256), (64, 128, 512), (512, 4096, 4096)]
)
def test_int8_blocks_on_both_sides(m, n, k):
    options = ("--format", "int8-g32", "--activations", "int8", "--io-type", "f32")
    tensor = generate(gaussian(n, k), "--target", "cuda", "--arch", "sm_80", "--batch", m, *options)
    assert tensor["kernels"][0]["kernel"].startswith("mma.s8")
    x = gaussian(m, k, seed=1)
    expected = product(round_to_int8_blocks(x), decode())
    worst = np.abs(multiply(x) - expected).max() / np.abs(expected).max()
    print(f"{worst:.2g}")
    assert worst < 1e-5


@pytest.mark.parametrize(("arch", "instruction"), [("sm_86", "mma.f16"), ("sm_89", "mma.fp8")])
def test_fp8_falls_back_to_software_and_says_so(arch, instruction):
    options = ("--format", "fp8-e4m3", "--activations", "fp8", "--max-error", 1, "--batch", 16)
    kernel = generate(gaussian(64, 256), "--target", "cuda", "--arch", arch, *options)["kernels"][0]
    assert kernel["kernel"].startswith(instruction)
    assert ("decoded in software" in (kernel.get("remark") or "")) == (arch == "sm_86")


@pytest.mark.parametrize("batch", [1, 16])
def test_f32_inputs_keep_their_range_and_precision(batch):
    weights = np.eye(32, 64, dtype=np.float32)
    options = ("--format", "int4", "--io-type", "f32", "--batch", batch)
    generate(weights, "--target", "cuda", "--arch", "sm_80", *options)
    x = gaussian(batch, 64) * np.logspace(-25, 25, 64, dtype=np.float32)
    np.testing.assert_allclose(multiply(x), x[:, :32], rtol=5e-7)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("weights", ["f32", "int4"])
def test_f32_is_as_accurate_as_f32_though_tensor_cores_truncate(arch, weights):
    options = ("--format", weights, "--max-error", 1, "--io-type", "f32", "--batch", 512)
    tensor = generate(gaussian(64, 4096), "--target", "cuda", "--arch", arch, *options)
    assert "mma.bf16" in tensor["kernels"][0]["kernel"]
    x = gaussian(40, 4096, seed=1)
    assert error(multiply(x), product(x, decode())) < NUMPY_F32_ERROR


def test_sums_that_stay_in_tensor_cores_would_not_be():
    options = ("--format", "f32", "--io-type", "f32", "--batch", 512)
    planted = plant_cuda("mainloop/scale_blocks.cuh", "ACCURACY = X_TERMS == 3", "ACCURACY = false")
    generate(gaussian(64, 4096), "--target", "cuda", "--arch", "sm_80", *options, *planted)
    x = gaussian(40, 4096, seed=1)
    assert error(multiply(x), product(x, decode())) > 3 * NUMPY_F32_ERROR


def test_cuda_cores_split_k_with_no_other_workspace():
    options = ("--target", "cuda", "--arch", "sm_75", "--format", "f16", "--batch", 2)
    (kernel,) = generate(gaussian(40, 2048), *options)["kernels"]
    assert ("-split" in kernel["kernel"], kernel["rejected"]) == (True, 0)


def test_more_tokens_than_one_band():
    generate(gaussian(300, 64), "--target", "cuda", "--arch", "sm_90a", "--batch", 512)
    x = gaussian(4200, 64, seed=1).astype(np.float16).astype(np.float32)
    assert error(multiply(x), product(x, decode())) < 5e-4


def test_accumulators_do_not_overflow_f16():
    weights = np.full((16, 128), 0.007, np.float32)
    generate(weights, "--target", "cuda", "--arch", "sm_80", "--format", "int4", "--batch", 16)
    np.testing.assert_allclose(multiply(np.full((2, 128), 100, np.float32)), 89.6, rtol=1e-3)


def test_an_activation_with_the_largest_exponent_is_finite():
    options = ("--format", "int8", "--activations", "int8", "--io-type", "f32", "--batch", 16)
    generate(
        np.eye(16, 64, dtype=np.float32) / 256, "--target", "cuda", "--arch", "sm_80", *options
    )
    x = np.eye(1, 64, dtype=np.float32) * np.float32(127 * 2.0**121)
    np.testing.assert_allclose(multiply(x), x[:, :16] / 256, rtol=1e-3)
