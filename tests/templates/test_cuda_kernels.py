"""Every format's CUDA kernels, on the simulator."""

import numpy as np
import pytest
from support.helpers import SEED, TESTS_ALL, decode, gaussian, generate, multiply, product, report

FAMILIES = 27
MMA_16BIT = {"mma.f16", "mma.bf16", "mma.sp.f16", "mma.sp.bf16"}


def verify(arch, *arguments):
    kit = report("kit", "--no-speeds", "--arch", arch, *arguments)
    assert kit["passed"]
    assert kit["formats"]["failures"] == []
    assert sum(kit["formats"]["passed"].values()) == kit["formats"]["tried"]
    return kit["formats"]


# Each has its share of the pairs of axes. In the sample, those with no new instruction have none.
INSTRUCTIONS = {"sm_75": set(), "sm_80": MMA_16BIT | {"mma.s8"}}
INSTRUCTIONS["sm_89"] = INSTRUCTIONS["sm_80"] | {"mma.fp8"}
if TESTS_ALL:
    INSTRUCTIONS |= {"sm_86": INSTRUCTIONS["sm_80"], "sm_90": INSTRUCTIONS["sm_89"]}
SHARES = 5 if TESTS_ALL else 21
# A share's number modulo 3 picks each family's batch size, so the seed moves it in steps of 3.
FIRST_SHARE = 1 if TESTS_ALL else 1 + 3 * SEED % SHARES
OTHERS = [arch for arch in ("sm_86", "sm_90", "sm_100", "sm_120") if arch not in INSTRUCTIONS]


@pytest.mark.full
@pytest.mark.parametrize("arch", INSTRUCTIONS)
def test_each_family_and_a_share_of_all_pairs_of_axes(arch):
    share = FIRST_SHARE + list(INSTRUCTIONS).index(arch)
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
