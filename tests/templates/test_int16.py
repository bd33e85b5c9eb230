"""int16 activations: when they are chosen, and what they compute."""

import numpy as np
import pytest
from support.gpus import needs_cuda
from support.helpers import (
    BRIEF,
    decode,
    error,
    gaussian,
    generate,
    multiply,
    product,
    report,
    tool,
)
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


def low_rank(gain_of_column_5):
    weights = gaussian(96, 8) @ gaussian(8, 224, seed=2)
    weights[:, 5] *= gain_of_column_5
    return weights


def with_a_row_of_tiny_entries():
    weights = WEIGHTS.copy()
    weights[weights == PALETTE[7]] = weights[3] = 1e-6 / 3
    return weights


@pytest.mark.parametrize("gain", [1 / 3000, 0])
def test_a_small_column_keeps_float_activations(gain):
    """Its inputs may be large to match, and would leave their block's others no precision."""
    weights, x = low_rank(gain), X.copy()
    x[:, 5] *= 3000
    assert generate(weights, "--format", "lowrank-8")["activations"] == "float"
    assert error(multiply(x), product(x, weights)) < 0.01


def test_a_row_of_tiny_entries_keeps_float_activations():
    weights = with_a_row_of_tiny_entries()
    assert generate(weights)["activations"] == "float"
    assert error(multiply(X)[:, 3], product(X, weights)[:, 3]) < 1e-5


def test_one_huge_entry_keeps_float_activations():
    weights = np.random.default_rng(0).choice(np.linspace(-1, 1, 15, dtype="f4"), (32, 16384))
    weights[0, 0] = 64.5
    assert generate(weights)["activations"] == "float"


def test_calibration_does_not_hide_a_column_of_tiny_entries():
    weights, x = np.where(np.abs(WEIGHTS) < 0.01, np.float32(1e-5 / 3), WEIGHTS), X.copy()
    weights[:, :32] = 1e-5 / 3
    x[:, :32] *= 1e5
    np.save("x.npy", x)
    assert chosen_activations(weights, "--calibration", "x.npy") == "float"


@pytest.mark.parametrize(
    ("name", "suited", "unsuited", "complaint"),
    [
        ("lut4", WEIGHTS, with_a_row_of_tiny_entries(), "its table's entries differ too much"),
        ("lowrank-8", low_rank(1), low_rank(1 / 3000), "its columns differ too much"),
    ],
    ids=["table", "columns"],
)
def test_a_library_of_int16_plans_refuses_weights_that_it_would_get_wrong(
    name, suited, unsuited, complaint
):
    assert generate(suited, "--format", name)["activations"] == "int16"
    options = ("--format", name, "--kernels", "w.opscope", "-o", "packed")
    assert chosen_activations(suited, *options) == "int16"
    np.save("w.npy", unsuited)
    assert complaint in tool("gen", "w.npy", "--weights-only", *options, status=2).stderr


def test_naming_int16_for_a_wide_table_is_refused():
    np.save("w.npy", with_a_row_of_tiny_entries())
    assert (
        "use float activations" in tool("gen", "w.npy", "--activations", "int16", status=2).stderr
    )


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
