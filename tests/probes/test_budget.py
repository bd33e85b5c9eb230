"""A budget holds for the typical and for the extreme row, column and token.

The property tests draw a base matrix, and gains for its rows, columns and tokens, from a seed.
Errors are then measured here, on the decoded weights or on the kernels' outputs.
"""

import numpy as np
import pytest
from support import quantizers as q
from support.helpers import (
    decode,
    error,
    gaussian,
    generate,
    multiply,
    probe,
    product,
    report,
    tool,
)

ALLOWANCE = 3  # for the worst row or column
SLACK = 1 + 1e-4  # reports have f32's digits


def line_errors(actual, expected, axis):
    expected = np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected, axis=axis) / np.linalg.norm(expected, axis=axis)


def assert_within(actual, expected, budget):
    """Where a few rows make up the columns' norms, any column may be small by chance; and so on."""
    assert error(actual, expected) <= budget * SLACK
    for axis in (0, 1):
        squared_norms = (np.float64(expected) ** 2).sum(1 - axis)
        if squared_norms.sum() ** 2 < 8 * (squared_norms**2).sum():
            continue
        errors = line_errors(actual, expected, axis)
        assert np.median(errors) <= budget * SLACK
        assert np.sqrt(np.mean(errors**2)) <= budget * SLACK
        assert errors.max() <= ALLOWANCE * budget * SLACK


def pack(weights, *options):
    """As generate(), with no kernels."""
    np.save("w.npy", np.float32(weights))
    command = ("--tensor", "w.npy", "--weights-only", *options)
    return report("gen", *command)["tensors"][0]


def draw_gains(rng, count):
    """Even; a few, or most, far larger or smaller; or spread over four decades."""
    gains, kind = np.ones(count), rng.integers(5)
    if kind == 4:
        return 10 ** rng.uniform(-2, 2, count)
    if kind:
        share = (0.01, 0.1, 0.6)[kind - 1]
        gains[rng.random(count) < share] = 10 ** (rng.choice([-1, 1]) * rng.uniform(1, 4))
    return gains


def draw_base(rng):
    rows, cols = rng.integers(40, 400, 2)
    base = rng.standard_normal((rows, cols))
    kind = rng.integers(4)
    if kind == 1:
        base = rng.standard_t(4, (rows, cols))
    elif kind == 2:
        base = base[:, :12] @ rng.standard_normal((12, cols)) + 0.003 * base
    elif kind == 3:
        base = q.prune(np.float32(base[:, : cols // 4 * 4]))
    return base


@pytest.mark.parametrize("seed", range(40))
def test_the_budget_holds_whatever_the_sizes_of_rows_and_columns(seed):
    rng = np.random.default_rng(seed)
    base = draw_base(rng)
    gains = np.outer(draw_gains(rng, base.shape[0]), draw_gains(rng, base.shape[1]))
    weights, budget = np.float32(base * gains), rng.choice([0.02, 0.02, 0.005, 0.1, 0.3])
    tensor = pack(weights, *(("--max-error", budget) if budget != 0.02 else ()))
    decoded = decode()
    assert tensor["budgeted_error"] <= budget
    assert_within(decoded, weights, tensor["budgeted_error"])
    # The gains are known here, and only estimated there.
    assert_within(decoded / gains, weights / gains, 1.5 * budget)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(6))
def test_scales_folded_into_rows_and_columns_cost_the_product_nothing(seed):
    """Inputs shrink as their columns grow, so rounding X must not lose them either."""
    rng = np.random.default_rng(100 + seed)
    columns = np.where(rng.random(256) < (0.01, 0.3, 0.97)[seed % 3], 1000.0, 1)
    rows = np.where(rng.random((256, 1)) < 0.02 * (seed // 3), 1000.0, 1)
    weights, x = np.float32(gaussian(256, 256) * rows * columns), gaussian(32, 256, 1) / columns
    assert generate(weights)["bits_per_weight"] < 8.6
    assert_within(multiply(np.float32(x)), product(x, weights), 0.02)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(16))
def test_the_budget_holds_whatever_the_sizes_of_tokens(seed):
    rng = np.random.default_rng(200 + seed)
    base = draw_base(rng)
    weights = np.float32(base * draw_gains(rng, len(base))[:, None])
    x = rng.standard_normal((rng.integers(64, 400), base.shape[1]))
    x *= draw_gains(rng, len(x))[:, None]
    for token in rng.choice(len(x), 3):
        x[token, rng.choice(x.shape[1], 2)] *= 10 ** rng.uniform(1, 4)
    np.save("inputs.npy", np.float32(x))
    budget = rng.choice([0.02, 0.1])
    options = ("--max-error", budget) if seed % 2 or budget != 0.02 else ()
    tensor = pack(weights, "--calibration", "inputs.npy", *options)
    assert tensor["budgeted_error"] <= budget
    assert_within(product(x, decode()), product(x, weights), budget)


def test_one_extreme_token_among_thousands_is_measured():
    weights, x = gaussian(128, 256), gaussian(5000, 256, seed=1)
    weights[:, 9] *= 0.02
    x[1237, 9] = 1e5
    np.save("inputs.npy", x)
    tensor = generate(weights, "--calibration", "inputs.npy", "--max-error", "0.15")
    (extreme,) = line_errors(multiply(x[1237:1238]), product(x[1237:1238], weights), 1)
    assert extreme <= min(0.15, tensor["error_parts"]["worst_token"] * 1.01)


def test_the_report_gives_each_part_of_the_error():
    weights = gaussian(64, 256)
    weights[:, 3] *= 0.01
    tensor = pack(weights, "--format", "int4")
    parts, decoded = tensor["error_parts"], decode()
    assert parts["whole"] == pytest.approx(tensor["weight_error"])
    for name, axis in (("row", 1), ("column", 0)):
        errors = line_errors(decoded, weights, axis)
        assert 1 / SLACK < parts[f"worst_{name}"] / errors.max() < 1.5
        assert 1 / SLACK < parts[f"typical_{name}"] / np.sqrt(np.mean(errors**2)) < 1.25
    assert tensor["budgeted_error"] == pytest.approx(parts["worst_column"] / ALLOWANCE)
    assert "; typical column 0.0" in tool("probe", "w.npy").stdout


def test_a_forced_format_is_held_to_the_same_budget():
    weights = gaussian(256, 256)
    weights[:4] *= 1000
    np.save("w.npy", weights)
    options = ("--tensor", "w.npy", "--weights-only", "--format", "lowrank-4")
    assert "past the default budget" in tool("gen", *options).stderr
    assert "past --max-error" in tool("gen", *options, "--max-error", "0.1", status=1).stderr


def test_a_kernel_library_s_only_format_is_held_to_it_too():
    generate(gaussian(32, 64), "--format", "ternary")
    command = ("gen", "--tensor", "w.npy", "--weights-only", "--kernels", "w.opscope", "-o", "out")
    assert "a finer format" in tool(*command, status=1).stderr
    tool(*command, "--max-error", "0.6")
    tool(*command, "--format", "ternary")


def test_a_forced_format_takes_column_scales_to_meet_the_budget():
    weights = gaussian(256, 256)
    assert pack(weights, "--format", "int8")["storage"] == "int8"
    weights[:, 3] *= 0.01
    assert pack(weights, "--format", "int8")["storage"] == "int8,column-scales"
    assert_within(decode(), weights, 0.02)


@pytest.mark.parametrize("count", [1, 2, 4, 150])
def test_large_rows_need_no_more_than_int8(count):
    weights = gaussian(256, 256)
    weights[:count] *= 1000
    assert probe(weights)["storage"] == "int8"


@pytest.mark.parametrize(
    ("rows", "count", "gain"), [(256, 140, 1e5), (256, 2, 1e-5), (4, 170, 1e3), (7, 2, 1e-3)]
)
def test_small_columns_are_not_ignored(rows, count, gain):
    weights, x = gaussian(rows, 256), gaussian(16, 256, seed=1)
    weights[:, :count] *= gain
    x[:, :count] /= gain
    generate(weights)
    assert error(multiply(x), product(x, weights)) < 0.02


def test_ordinary_rows_are_not_negligible_beside_a_majority_of_huge_ones():
    weights = gaussian(256, 256)
    weights[:140] = 1e5 * gaussian(140, 4, seed=1) @ gaussian(4, 256, seed=2)
    pack(weights)
    assert_within(decode(), weights, 0.02)


def test_nearly_dead_columns_cost_little():
    weights = gaussian(2048, 512)
    weights[:, 8], weights[5, 8] = 0, 0.005
    assert probe(weights)["bits_per_weight"] < 8.6
    weights = gaussian(256, 512)
    weights[:, 200:] *= 1e-30
    assert probe(weights)["bits_per_weight"] < 8.6


def test_column_scales_leave_somewhat_large_columns_their_accuracy():
    weights = gaussian(256, 512)
    weights[:, 3] *= 0.01
    weights[:, 100:104] *= 3
    assert pack(weights)["storage"] == "int8,column-scales"
    errors = np.linalg.norm(decode() - weights, axis=0)
    assert errors[100:104].mean() < 1.5 * np.median(errors)


def test_a_forced_format_takes_column_scales_that_halve_its_error():
    weights = gaussian(256, 256)
    weights[:, [5, 77]] *= 1000
    assert "column-scales" in pack(weights, "--format", "int4-g32")["storage"]
    assert_within(decode(), weights, 0.12)


@pytest.mark.parametrize(("axis", "size"), [(0, 0), (0, 1e-6), (0, 1e-30), (1, 0), (1, 1e-9)])
def test_negligible_rows_and_columns_do_not_change_the_format(size, axis):
    def with_dead_lines(weights):
        weights = np.moveaxis(weights.copy(), axis, 0)
        weights[::5] = size * gaussian(*weights[::5].shape, seed=3)
        return np.moveaxis(weights, 0, axis)

    assert probe(with_dead_lines(gaussian(200, 256)))["storage"] == "int8"
    low_rank = gaussian(200, 8) @ gaussian(8, 256, seed=1)
    assert probe(with_dead_lines(low_rank))["format"] == "lowrank-8"


def test_zero_rows_are_not_filled_with_noise():
    """A shared palette need not hold 0. These rows are too short for it to be kept."""
    weights = np.sign(gaussian(4000, 12)) + 0.001 * gaussian(4000, 12, seed=1)
    weights[7] = 1e-9
    pack(weights, "--max-error", "0.05")
    assert np.linalg.norm(decode()[7]) <= ALLOWANCE * 0.05 * np.sqrt(12)


@pytest.mark.parametrize("shape", [(2, 768), (5, 4096), (8, 4096), (1000, 64), (512, 2048)])
def test_ordinary_weights_get_int8(shape):
    assert probe(gaussian(*shape))["storage"] == "int8"


def test_low_rank_serves_small_rows_as_well_as_large_ones():
    weights = gaussian(300, 16) @ gaussian(16, 256, seed=1) + 0.01 * gaussian(300, 256, seed=2)
    weights[:40] *= 1e4
    assert pack(weights)["format"] == "lowrank-16"
    assert_within(decode(), weights, 0.02)


def test_calibration_buys_a_smaller_format_only_with_a_budget():
    weights, x = gaussian(128, 512), gaussian(200, 512, seed=1)
    x[:, ::64] *= 100
    np.save("inputs.npy", x)
    default = pack(weights, "--calibration", "inputs.npy")
    assert default["format"].startswith("int8")
    assert default["activations"] == "int8"
    budgeted = pack(weights, "--calibration", "inputs.npy", "--max-error", "0.02")
    assert budgeted["bits_per_weight"] < 7


@pytest.mark.parametrize("name", ["int4", "int4-g32", "int4-g128z", "lut4-g32", "lut4-row", "lut4"])
def test_calibration_does_not_sacrifice_quiet_channels(name):
    """The token that the data lacks meets a large weight there, as a sequence's first does."""
    weights, x = gaussian(128, 512), gaussian(200, 512, seed=1)
    weights[::8, 77] = 8
    x[:, 77] *= 0.01
    x[:, ::16] *= 5
    np.save("inputs.npy", x)
    errors = []
    for options in ((), ("--calibration", "inputs.npy")):
        pack(weights, "--format", name, *options)
        errors.append(line_errors(decode(), weights, 0)[77])
    assert errors[1] < 2 * errors[0]
