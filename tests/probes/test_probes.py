"""The probes agree with their references, and do not decide the format."""

import csv

import numpy as np
import pytest
from support.helpers import (
    data,
    decode,
    error,
    gaussian,
    generate,
    probe,
    read_bin,
    report,
    tool,
    write_bin,
)


def test_probes_agree_with_the_rlx_opscope_crate():
    with data("weights/probe_values.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 4
    for row in rows:
        (probes,) = report("probe", data("weights") / row.pop("file"))["tensors"]
        for key, value in row.items():
            assert probes[key] == pytest.approx(float(value), rel=1e-3), (probes["name"], key)


@pytest.mark.parametrize(("kept", "group"), [(2, 4), (4, 8), (1, 3)])
def test_sparsity_patterns_with_a_short_last_group(kept, group):
    weights = gaussian(20, 103)
    groups = np.pad(abs(weights), ((0, 0), (0, -103 % group))).reshape(-1, group)
    expected = np.linalg.norm(np.sort(groups)[:, :-kept]) / np.linalg.norm(weights)
    assert probe(weights, "--nm", f"{kept}:{group}")["nm_error"] == pytest.approx(
        expected, rel=1e-5
    )


def test_other_widths_and_outliers():
    weights = gaussian(50, 101)
    weights[:, [3, 70]] *= 20
    probes, absmax = probe(weights), abs(weights).max(0)
    for bits in (3, 6):
        scale = abs(weights).max(1, keepdims=True) / (2 ** (bits - 1) - 1)
        expected = error(np.round(weights / scale) * scale, weights)
        assert probes[f"int{bits}_channel_error"] == pytest.approx(expected, rel=1e-4)
    assert probes["outlier_channels"] == 2
    assert probes["outlier_ratio"] == pytest.approx(absmax.max() / np.median(absmax))
    assert probe(weights, "--max-error", "1e-4")["best_bits"] is None


def test_zero_matrix_has_finite_probes():
    probes = probe(np.zeros((20, 40)))
    assert {probes[key] for key in probes if key.endswith("_error")} == {0}
    assert (probes["sigma_max"], probes["stable_rank"], probes["cardinality"]) == (0, 0, 1)


def test_low_stable_rank_does_not_make_a_matrix_low_rank():
    weights = read_bin(data("weights/g2p_enc_w_hh.bin"))
    probes = probe(weights)
    assert (probes["hint"], probes["format"]) == ("lowrank", "int8")
    assert "stable rank" in probes["hint_difference"]
    assert (
        generate(weights, "--format", f"lowrank-{round(probes['stable_rank'])}")["weight_error"]
        > 0.27
    )


def test_rank_comes_from_the_spectrum_and_error_from_the_stored_factors():
    weights = read_bin(data("weights/lora_delta.bin"))
    tail = np.sqrt(np.cumsum(np.linalg.svd(weights, compute_uv=False)[::-1] ** 2)[::-1])
    probes = probe(weights)
    assert probes["stable_rank"] < 1.5
    assert probes["format"] == f"lowrank-{np.argmax(tail <= 0.02 * tail[0])}"
    tensor = generate(weights, "--format", "lowrank-8")
    assert 1e-5 < tensor["weight_error"] == pytest.approx(error(decode(), weights), rel=1e-3)


def test_small_values_are_not_a_palette():
    probes = probe(0.003 * gaussian(128, 128))
    assert probes["cardinality"] <= 32 < 16000 < probes["exact_cardinality"]
    assert (probes["hint"], probes["format"]) == ("lut", "int8")


def test_palettes_are_fitted_by_k_means():
    rng = np.random.default_rng(0)
    centroids = np.array([-9, -1, -0.5, 20])
    weights = rng.choice(centroids, (128, 128), p=[0.05, 0.6, 0.3, 0.05]) + 0.01 * gaussian(
        128, 128
    )
    probes = probe(weights)
    assert (probes["format"], probes["exact"]) == ("lut2", False)


def test_sigma_max_when_rows_sum_to_zero():
    half = gaussian(300, 100)
    weights = np.hstack([half, -half])
    assert probe(weights)["sigma_max"] == pytest.approx(np.linalg.norm(weights, 2), rel=1e-3)


@pytest.mark.full
def test_norm_of_a_large_matrix_is_summed_in_f64():
    weights = np.random.default_rng(0).standard_normal((8192, 8192), np.float32)
    probes = probe(weights)
    assert probes["frobenius"] == pytest.approx(
        np.sqrt((weights**2).sum(dtype=np.float64)), rel=1e-6
    )
    assert probes["sigma_max"] == pytest.approx(2 * np.sqrt(8192), rel=5e-3)
    assert probes["exact_cardinality"] == 100001


def test_large_matrices_are_rejected_on_a_sample_of_rows():
    candidates = probe(gaussian(2048, 2048), "--explain")["nominees"]
    measured = [
        candidate["format"]
        for candidate in candidates
        if candidate["error"] and not candidate["estimated"]
    ]
    assert measured == ["int8"]


@pytest.mark.full
def test_synthetic_table_tells_the_families_apart():
    formats = {tensor["name"]: tensor["format"] for tensor in report("probe")["tensors"]}
    expected = {"gaussian": "int8", "lowrank": "lowrank-8", "quantized": "int4", "palette": "lut4"}
    expected |= {
        "ternary": "ternary",
        "grouped": "int4-g32z",
        "fp8": "fp8-e4m3",
        "mxfp4": "mx-e2m1",
    }
    assert formats.items() > expected.items()
    assert formats["sparse24"].startswith("sparse24-")
    assert formats["outliers"].endswith("+outliers")
    assert all(kind in tool("probe").stdout for kind in [*formats, "sparse90"])


def test_synth_is_seeded():
    for name, seed in (("a.bin", 1), ("b.npy", 1), ("c.bin", 2)):
        tool("probe", "--synth", "sparse90", "--shape", "30x200", "--seed", seed, "-o", name)
    np.testing.assert_array_equal(read_bin("a.bin"), np.load("b.npy"))
    assert (read_bin("a.bin") != read_bin("c.bin")).any()
    assert (read_bin("a.bin") == 0).mean() == pytest.approx(0.9, abs=0.02)
    assert "gaussian" in tool("probe", "--synth", "fractal", "-o", "d.bin", status=2).stderr


def test_headerless_file_with_rows_and_cols():
    gaussian(6, 20).tofile("w.raw")
    assert report("probe", "w.raw", 6, 20)["tensors"][0]["cols"] == 20


def test_identity_gap():
    before, change = gaussian(10, 50), 0.1 * gaussian(10, 50, seed=1)
    write_bin("in.bin", before)
    np.save("out.npy", before + change)
    probes = report("probe", "--identity-gap", "in.bin", "out.npy")
    assert probes["identity_gap"] == pytest.approx(error(before + change, before), rel=1e-5)
    write_bin("other.bin", gaussian(3, 3))
    assert "3 x 3" in tool("probe", "--identity-gap", "in.bin", "other.bin", status=2).stderr
