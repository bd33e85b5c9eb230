"""int16 activations: when they are chosen, and what they compute."""

import numpy as np
import pytest
from support.gpus import needs_cuda
from support.helpers import BRIEF, decode, error, gaussian, generate, multiply, product, report
from support.lavapipe import lavapipe, needs_vulkan

PALETTE = np.linspace(-1, 1, 16, dtype="f4") ** 3 + np.float32(1 / 300)
WEIGHTS = PALETTE[np.random.default_rng(0).integers(16, size=(40, 224))]
X = gaussian(37, 224, seed=1)


def rounded(x):
    blocks = x.astype("f8").reshape(len(x), -1, 32)
    steps = 2 ** np.floor(np.log2(np.abs(blocks).max(2, keepdims=True))) / 1024
    return (np.clip(np.rint(blocks / steps), -2047, 2047) * steps).reshape(x.shape)


def chosen_activations(weights, *options):
    np.save("w.npy", weights)
    (tensor,) = report("gen", "w.npy", "--weights-only", *options)["tensors"]
    return tensor["activations"]


@pytest.mark.parametrize(
    ("options", "activations"),
    [
        ((), "int16"),
        (("--format", "lowrank-40"), "int16"),
        (("--max-error", "0"), "float"),
        (("--max-error", "0.0005"), "float"),
        (("--format", "f16"), "float"),
        (("--format", "f32"), "float"),
    ],
)
def test_auto_takes_int16_for_palettes_and_low_rank_where_it_fits(options, activations):
    assert chosen_activations(WEIGHTS, *options) == activations


def test_a_small_column_keeps_float_activations():
    """Its inputs may be large to match, and would leave their block's others no precision."""
    weights, x = gaussian(96, 8) @ gaussian(8, 224, seed=2), X.copy()
    weights[:, 5] /= 3000
    x[:, 5] *= 3000
    tensor = generate(weights, "--format", "lowrank-8")
    assert tensor["activations"] == "float"
    assert error(multiply(x), product(x, weights)) < 0.01


def test_a_row_of_tiny_entries_keeps_float_activations():
    weights = WEIGHTS.copy()
    weights[weights == PALETTE[7]] = weights[3] = 1e-6 / 3
    assert generate(weights)["activations"] == "float"
    assert error(multiply(X)[:, 3], product(X, weights)[:, 3]) < 1e-5


@pytest.mark.parametrize("name", ["lut4", "f16", "lowrank-40"])
def test_every_architecture_multiplies_x_as_numpy_rounds_it(name):
    tensor = generate(WEIGHTS, "--format", name, "--activations", "int16", "--batch", "37")
    expected = product(rounded(X), decode())
    for arch in (tensor["kernels"][0]["arch"], "portable"):
        assert error(multiply(X, "--arch", arch), expected) < 2**-14
    assert 2**-12 < error(expected, product(X, decode())) < 2**-10


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "arch", "name"),
    [
        pytest.param("cuda", "sm_80", "f16", marks=needs_cuda),
        pytest.param("cuda", "sm_80", "bf16", marks=needs_cuda),
        pytest.param("vulkan", "core", "lut4", marks=needs_vulkan),
    ],
)
def test_gpus_multiply_x_as_numpy_rounds_it(target, arch, name):
    np.save("w.npy", WEIGHTS)
    options = ("--format", name, "--activations", "int16", "--io-type", "f32", "--batch", "16")
    report("gen", "w.npy", *BRIEF, "--target", target, "--arch", arch, *options, env=lavapipe())
    assert error(multiply(X, env=lavapipe()), product(rounded(X), decode())) < 1e-6
