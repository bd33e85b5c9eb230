"""Error feedback lowers the output error on fresh inputs, and is safe on poor calibration data."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BRIEF, decode, error, gaussian, product, report, snapshot, tool

N, K = 150, 330  # neither is whole bands or blocks
W = gaussian(N, K)


def correlated(count, seed, cols=K):
    """Each column has the same variance, so only the correlations can help."""
    mixing = gaussian(12, cols, 100)
    mixing /= np.linalg.norm(mixing, axis=0)
    return gaussian(count, 12, seed) @ mixing + 0.2 * gaussian(count, cols, seed + 1000)


def fit(name, tokens, weights=W, *options, **settings):
    """Gives the report's tensor, and the weights that were stored."""
    np.save("w.npy", weights)
    if tokens is not None:
        np.save("x.npy", np.float32(tokens))
        options += ("--calibration", "x.npy")
    done = report("gen", "w.npy", "--format", name, "--weights-only", *options, **settings)
    return done["tensors"][0], decode()


def output_error(stored, tokens, weights=W):
    return error(product(tokens, stored), product(tokens, weights))


@pytest.mark.parametrize(
    "name",
    [
        *("int4", "int4-g32", "int3-g16z", "int4-g48", "int8", "ternary", "ternary-g32"),
        *("lut4", "lut3-row", "lut4-g32", "mx-e2m1", "fp8-e4m3-b128", "int4-g32+outliers"),
        *("sparse24-int8", "sparse24-int4-g32", "sparse24-bf16", "sparse24-lut4-g64"),
    ],
)
def test_feedback_lowers_the_error_on_fresh_tokens(name):
    fresh = correlated(512, 2)
    plain = output_error(fit(name, None)[1], fresh)
    tensor, stored = fit(name, correlated(4096, 1))
    assert output_error(stored, fresh) < 0.5 * plain
    assert tensor["format"] == name
    if name.startswith("sparse"):
        assert (np.pad(stored, ((0, 0), (0, 2))).reshape(N, -1, 4) != 0).sum(-1).max() == 2


def test_feedback_picks_what_to_prune():
    by_magnitude = fit("sparse24-f16", None)[1] != 0
    kept = fit("sparse24-f16", correlated(4096, 1))[1] != 0
    assert 0.01 < (kept != by_magnitude).mean() < 0.3


def test_every_row_counts():
    """The correlations show only after the first 2048 rows."""
    tokens, fresh = np.vstack([gaussian(2048, K, 5) / 100, correlated(2048, 1)]), correlated(512, 2)
    tensor, stored = fit("int4-g32", tokens)
    assert tensor["calibration_tokens"] == {"fitted": 4096 - 248, "held_out": 248}
    assert output_error(stored, fresh) < 0.5 * output_error(fit("int4-g32", None)[1], fresh)


def test_the_reported_error_is_that_of_fresh_tokens():
    """With fewer rows than columns, the fitted rows have a much lower error than any others."""
    tokens = gaussian(256, K, 1)
    tensor, stored = fit("int4-g32", tokens, W, "--activations", "float")
    fresh = output_error(stored, gaussian(512, K, 2))
    assert output_error(stored, tokens) < 0.85 * fresh
    assert tensor["error_parts"]["whole"] == pytest.approx(fresh, rel=0.04)


@pytest.mark.parametrize("count", [1, 3, 16, 100, 400])
def test_few_rows_do_little_harm(count):
    fresh = gaussian(512, K, 2)
    plain = output_error(fit("int4-g32", None)[1], fresh)
    assert output_error(fit("int4-g32", gaussian(count, K, 1))[1], fresh) < 1.1 * plain


def test_dead_columns_keep_their_weights():
    tokens = correlated(2048, 1)
    tokens[:, ::7] = tokens[::5] = 0
    stored = fit("int4-g32", tokens)[1]
    assert error(stored[:, ::7], W[:, ::7]) < 0.15


@pytest.mark.parametrize("scales", [(1e-20, 1e15), (1e18, 1e-25)])
def test_magnitudes_do_not_matter(scales):
    weights, fresh = W * np.float32(scales[0]), correlated(512, 2)
    stored = fit("int4-g32", correlated(2048, 1) * scales[1], weights)[1]
    assert output_error(stored, fresh, weights) < 0.04


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 33)])
@pytest.mark.parametrize("name", ["int8", "sparse24-int8+outliers", "lut4-g16"])
def test_tiny_matrices(shape, name):
    weights = gaussian(*shape)
    stored = fit(name, gaussian(64, shape[1], 1), weights)[1]
    assert error(stored, weights) < (0.6 if "sparse" in name else 0.1)


def test_exact_weights_stay_exact():
    weights = np.float32(np.random.default_rng(0).integers(-8, 8, (N, K))) / 4
    assert np.array_equal(fit("int4", correlated(512, 1), weights)[1], weights)


@pytest.mark.cold
def test_bytes_do_not_depend_on_the_cpu_or_the_threads():
    """OpenBLAS's oldest kernels have no fused multiply-add, and so round differently."""
    tokens = correlated(2048, 1)
    first = fit("lut4-g32", tokens)[1]
    Path("w.opscope").rename("first.opscope")
    settings = {**os.environ, "OPENBLAS_CORETYPE": "Prescott", "OPSCOPE_CACHE_DIR": "other"}
    one_cpu = {min(os.sched_getaffinity(0))}
    again = fit(
        "lut4-g32", tokens, env=settings, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)
    )
    assert np.array_equal(again[1], first)


def test_a_lock_rebuilds_the_same_bytes_or_names_the_drift():
    np.save("w.npy", W)
    np.save("x.npy", correlated(1024, 1))
    job = (
        "gen",
        "w.npy",
        "--max-size",
        "5bpw",
        "--calibration",
        "x.npy",
        "--lock",
        "w.lock",
        *BRIEF,
    )
    tool(*job)
    tool(*job, "--locked", "--cache-dir", "empty", "-o", "again/w.opscope")
    assert snapshot("again/w.opscope")["weights.opw"] == snapshot("w.opscope")["weights.opw"]
    np.save("x.npy", correlated(1024, 3))
    assert "calibration" in tool(*job, "--locked", status=1).stderr


def test_a_time_limit_gives_up_feedback_and_says_so():
    tokens, fresh = correlated(2048, 1), correlated(512, 2)
    hurried, rough = fit("int4-g32", tokens, W, "--time-limit", "0.001")
    assert "no time for error feedback" in hurried["remark"]
    # That result was not cached, and a limit of 0 asks only for no tuning.
    whole, stored = fit("int4-g32", tokens, W, "--time-limit", "0")
    assert "remark" not in whole
    assert output_error(stored, fresh) < 0.5 * output_error(rough, fresh)


def test_a_fitted_palette_beats_a_fixed_one():
    """IQ4_NL's table gets the best of 32 scales for each group, which is twice what ggml tries."""
    table = np.float32([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
    random = np.random.default_rng(0)
    for weights in (gaussian(64, 512), np.float32(random.standard_t(5, (64, 512)))):
        groups, least = weights.reshape(-1, 32), np.inf
        peaks = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1)
        for ratio in np.linspace(0.85, 1.2, 32):
            scales = peaks * ratio / -127
            levels = table[np.searchsorted((table[1:] + table[:-1]) / 2, groups / scales)]
            least = np.minimum(least, ((levels * scales - groups) ** 2).sum(1))
        fixed = np.sqrt(least.sum() / (groups**2).sum())
        assert error(fit("lut4-g32", None, weights)[1], weights) < fixed
