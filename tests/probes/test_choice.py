"""Each kind of weights gets its own format, and quantized ones are kept exactly."""

import os
import re

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support import quantizers as q
from support.helpers import (
    BRIEF,
    data,
    decode,
    error,
    gaussian,
    generate,
    multiply,
    probe,
    product,
    read_bin,
    report,
    tool,
)

INT4 = q.symmetric(7, -8, 7)
QUANTIZED = {
    "int4 by rows": (INT4, "int4"),
    "int4 using -8": (q.symmetric(8, -8, 7), "int4"),
    "int4 short of its top code": (q.symmetric(5, -8, 7), "int4"),
    "int3 in groups": (q.grouped(q.symmetric(3, -4, 3), 32), "int3-g32"),
    "int8 by rows": (q.symmetric(127, -127, 127), "int8"),
    "int4 with zero points": (q.grouped(q.with_zero_points, 64), "int4-g64z"),
    "ternary": (q.ternary(None), "ternary"),
    "ternary by rows": (q.ternary(-1), "ternary"),
    "k-means 4": (q.kmeans(4), "lut2"),
    "k-means 16": (q.kmeans(16), "lut4"),
    "k-means by rows": (q.by_row(q.kmeans(8)), "lut3-row"),
    "a table with group scales": (q.grouped(q.shared_table, 64), "lut4-g64"),
    "e4m3": (q.fp8(ml_dtypes.float8_e4m3fn), "fp8-e4m3"),
    "e5m2": (q.fp8(ml_dtypes.float8_e5m2), "fp8-e5m2"),
    "e4m3 by tensor": (q.fp8(ml_dtypes.float8_e4m3fn, None), "fp8-e4m3-tensor"),
    "e4m3 in blocks": (q.fp8_blocks, "fp8-e4m3-b128"),
    "mxfp4": (q.microscaled(ml_dtypes.float4_e2m1fn), "mx-e2m1"),
    "mxfp6": (q.microscaled(ml_dtypes.float6_e3m2fn), "mx-e3m2"),
    "2:4 on int4": (q.pruned(INT4), "sparse24-int4"),
    "2:4 on grouped int4": (q.pruned(q.grouped(INT4, 64)), "sparse24-int4-g64"),
}


@pytest.fixture(params=["g2p_enc_w_hh", "silero_weight_ih"])
def trained(request):
    return read_bin(data(f"weights/{request.param}.bin"))


def assert_exact(decoded, stored):
    ulps = 4 if stored.dtype == np.float32 else 1
    assert (abs(decoded - stored.astype(np.float64)) <= ulps * np.spacing(abs(stored))).all()


@pytest.mark.parametrize("scheme", QUANTIZED)
def test_quantized_weights_come_back_exactly(trained, scheme):
    quantizer, name = QUANTIZED[scheme]
    for apply in (q.multiply, q.divide, q.in_f64):
        for dtype in (np.float32, np.float16):
            tensor = probe(quantizer(trained, apply).astype(dtype))
            assert (tensor["format"], tensor["exact"]) == (name, True), (apply, dtype)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("scheme", QUANTIZED)
def test_bundles_hold_quantized_weights_exactly(scheme, dtype):
    stored = QUANTIZED[scheme][0](read_bin(data("weights/g2p_enc_w_hh.bin")), q.divide).astype(
        dtype
    )
    assert generate(stored)["exact"]
    assert_exact(decode(), stored)


@pytest.mark.parametrize(
    "scheme", ["int4 by rows", "int4 with zero points", "e4m3", "int8 by rows"]
)
def test_quantized_weights_saved_as_bf16(scheme):
    quantizer, name = QUANTIZED[scheme]
    tensor = probe(
        quantizer(gaussian(64, 256), q.multiply).astype(ml_dtypes.bfloat16).astype(np.float32)
    )
    assert (tensor["format"], tensor["exact"]) == (name, True)


@pytest.mark.full
@pytest.mark.parametrize(("values", "palette"), [(24, "lut5"), (200, "lut8")])
def test_a_wide_palette_is_exact_but_only_when_asked_for(values, palette):
    stored = q.kmeans(values)(gaussian(128, 256), q.multiply).astype(np.float32)
    tensor = probe(stored)
    assert (tensor["format"], tensor["exact"]) == ("int8", False)
    assert f"--format {palette} would be exact" in tensor["reason"]
    assert generate(stored, "--format", palette)["exact"]
    assert_exact(decode(), stored)


def test_float_offsets_are_recovered():
    tensor = probe(q.grouped(q.with_minimum, 32)(gaussian(64, 256), q.multiply))
    assert (tensor["format"], tensor["exact"]) == ("int4-g32z", True)


def test_multiplied_scales_are_recovered_bit_for_bit():
    tensor = probe(INT4(gaussian(64, 256), q.multiply), "--max-error", "0")
    assert (tensor["format"], tensor["weight_error"], tensor["activations"]) == ("int4", 0, "float")


@pytest.mark.full
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_pruned_weights_stay_sparse(trained, dtype):
    stored = q.prune(trained).astype(dtype)
    assert generate(stored)["format"].startswith("sparse24-")
    assert not decode()[stored == 0].any()


def test_nearly_2_4_is_not_exact():
    weights = q.prune(np.random.default_rng(0).integers(-7, 8, (512, 256)).astype(np.float32))
    weights[:, :4], weights[:, 4:7] = 0, 0
    tensor = probe(weights)
    assert (tensor["format"], tensor["exact"]) == ("sparse24-int4", True)
    weights[-1, -4:] = (1, 2, 3, 0)
    assert probe(weights)["format"] == "int4"
    assert not generate(weights, "--format", "sparse24-int4")["exact"]


def test_trained_floats_get_int8(trained):
    tensor = probe(trained)
    assert (tensor["format"], tensor["exact"], tensor["hint"] in ("lowrank", "int8")) == (
        "int8",
        False,
        True,
    )
    assert tensor["weight_error"] <= tensor["int8_channel_error"]


def test_lora_update_is_low_rank():
    weights = read_bin(data("weights/lora_delta.bin"))
    tensor = generate(weights)
    assert re.fullmatch(r"lowrank-[1-8]", tensor["format"])
    x = gaussian(5, 768)
    assert error(multiply(x), product(x, weights)) < 0.03
    assert tensor["weight_error"] <= 0.02


def test_two_bit_network_is_exact_with_its_zero_rows():
    weights = read_bin(data("weights/z80_fc1.bin"))
    tensor = generate(weights)
    assert (tensor["format"], tensor["exact"]) == ("int2", True)
    np.testing.assert_array_equal(decode(), weights)
    assert not multiply(gaussian(3, 256))[:, ~weights.any(1)].any()


def test_budget_buys_smaller_formats():
    weights, sizes = gaussian(128, 512), []
    for budget in (0, 0.001, 0.02, 0.05, 0.12, 0.25, 0.5):
        tensor = probe(weights, "--max-error", budget)
        assert tensor["weight_error"] <= budget
        sizes.append(round(tensor["bits_per_weight"]))
    assert sizes == [32, 16, 8, 6, 4, 3, 2]


def test_advice_is_true():
    weights = gaussian(512, 1024)
    name, budget = re.match(r"(\S+) at (\S+): half the size", probe(weights)["advice"]).groups()
    assert generate(weights, "--format", name, "--max-error", budget)["bits_per_weight"] == 4.5


def test_explain_says_why_each_candidate_was_rejected():
    tensor = probe(gaussian(128, 512), "--explain")
    outcomes = {candidate["format"]: candidate for candidate in tensor["nominees"]}
    assert outcomes["int8"]["outcome"] == "chosen"
    assert outcomes["int4-g32"]["bits_per_weight"] == 4.5
    assert outcomes["int4-g32"]["error"] > 0.02
    assert {"sparse24", "lowrank", "lut4", "ternary", "fp8-e4m3", "f16"} < set(outcomes)
    assert "over the budget" in tool("gen", "--tensor", "w.npy", "--explain", *BRIEF).stdout


def test_forced_format_past_the_default_budget_warns():
    np.save("w.npy", gaussian(32, 64))
    assert (
        "past the default budget"
        in tool("gen", "--tensor", "w.npy", "--format", "int4", *BRIEF).stderr
    )


def test_tensors_of_one_shape_get_their_own_formats():
    plain, spiky = gaussian(64, 512), gaussian(64, 512, seed=1)
    spiky[:, 7] *= 30
    save_file({"plain": plain, "spiky": spiky}, "m.safetensors")
    tensors = report("gen", "--tensor", "m.safetensors", *BRIEF)["tensors"]
    assert [tensor["format"] for tensor in tensors] == ["int8", "int8+outliers"]
    assert error(decode("--name", "spiky", bundle="m.opscope"), spiky) <= 0.02


def test_choice_does_not_depend_on_the_thread_count():
    np.save("w.npy", gaussian(1100, 24) @ gaussian(24, 1200) + 0.01 * gaussian(1100, 1200))
    single_threaded = report(
        "probe", "w.npy", preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    )
    assert single_threaded["tensors"][0]["format"] == "lowrank-24"
    assert single_threaded == report("probe", "w.npy")


def salient_activations(rows, seed):
    x = gaussian(rows, 512, seed)
    x[:, ::64] *= 20
    return x


def test_calibration_lowers_the_output_error():
    weights, held_out = gaussian(128, 512), salient_activations(64, seed=2)
    np.save("calibration.npy", salient_activations(200, seed=1))
    errors = []
    for extra in ((), ("--calibration", "calibration.npy")):
        generate(weights, "--format", "int4-g32", "--activations", "float", *extra)
        errors.append(error(multiply(held_out), product(held_out, weights)))
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.full
@pytest.mark.parametrize(
    ("budget", "activations"), [(0.05, "int8-row"), (0.006, "int8"), (0.001, "float")]
)
def test_calibration_takes_the_fastest_activations_that_fit(budget, activations):
    weights, x = INT4(gaussian(64, 512), q.multiply), gaussian(100, 512, seed=1)
    np.save("calibration.npy", x)
    tensor = generate(weights, "--calibration", "calibration.npy", "--max-error", budget)
    (kernel,) = tensor["kernels"]
    assert (tensor["format"], kernel["activations"]) == ("int4", activations)
    # It is reported for a quarter of the tokens, and for the two with the largest values.
    assert error(multiply(x), product(x, weights)) == pytest.approx(
        kernel["output_error"], rel=0.12
    )
    assert kernel["output_error"] <= budget


def test_calibration_is_found_by_name_and_checked():
    save_file({"a": gaussian(16, 64), "b": gaussian(16, 32)}, "m.safetensors")
    save_file({"a": gaussian(9, 64), "b": gaussian(9, 32)}, "inputs.safetensors")
    np.save("one.npy", gaussian(9, 64))
    tool("gen", "--tensor", "m.safetensors", "--calibration", "inputs.safetensors", *BRIEF)
    done = tool("gen", "--tensor", "m.safetensors", "--calibration", "one.npy", *BRIEF, status=2)
    assert "rows of 32 inputs" in done.stderr


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_float_offsets_survive_rounding_to_16_bits(trained, dtype):
    tensor = probe(
        q.grouped(q.with_minimum, 32)(trained, q.multiply).astype(dtype).astype(np.float32)
    )
    assert (tensor["format"], tensor["exact"]) == ("int4-g32z", True)


def test_zero_points_past_the_codes():
    levels = np.random.default_rng(0).integers(0, 16, (40, 8, 32)) + 20 * np.arange(-4, 4)[:, None]
    stored = (levels.astype(np.float32) * abs(gaussian(40, 8))[..., None]).reshape(40, 256)
    tensor = generate(stored)
    assert (tensor["storage"], tensor["exact"]) == ("int4-g32z,scales=f32", True)
    assert_exact(decode(), stored)


def test_raw_int8_codes_are_kept_bit_for_bit():
    weights = gaussian(64, 256)
    tensor = probe(np.rint(weights / q.peaks(weights) * 127), "--max-error", "0")
    assert (tensor["format"], tensor["weight_error"]) == ("int8", 0)


def test_short_rows_keep_their_family():
    assert probe(INT4(gaussian(200, 15), q.multiply))["format"] == "int4"


def test_extreme_magnitudes():
    weights = gaussian(32, 64)
    weights[3] *= 1e-30
    assert generate(q.fp8(ml_dtypes.float8_e5m2)(weights, q.multiply), "--format", "fp8-e5m2")[
        "exact"
    ]
    assert probe(5e37 * gaussian(64, 256))["format"] == "int8"


def test_calibration_measures_every_output_channel():
    weights, x = gaussian(2048, 2048), gaussian(1, 2048, seed=1)
    weights[8:12] = 3 * np.random.default_rng(0).standard_t(1.5, (4, 2048))
    np.save("calibration.npy", x)
    tensor = generate(weights, "--format", "int8", "--calibration", "calibration.npy")
    real = error(multiply(x), product(x, weights))
    assert tensor["kernels"][0]["output_error"] == pytest.approx(real, rel=1e-3)


def test_a_forced_format_that_rounds_constant_columns_names_the_remedy():
    def warnings(name):
        return tool("gen", "--tensor", "w.npy", "--weights-only", "--format", name).stderr

    weights = gaussian(64, 128)
    np.save("w.npy", weights)
    assert "constant" not in warnings("int4-g32")
    weights[:, ::40] = 1 + 0.01 * weights[:, ::40]
    np.save("w.npy", weights)
    for _ in ("chosen", "cached"):
        assert re.search(r"warning: w: .* 4 nearly constant .*g32\+outliers", warnings("int4-g32"))
    assert "constant" not in warnings("int4-g32+outliers") + warnings("f16")


@pytest.mark.full
def test_constant_columns_are_kept_apart_from_the_rounding_of_weights_and_inputs():
    """As in an output head: softmax ignores what all logits share, so that is taken out."""
    weights, x = gaussian(512, 512), gaussian(4, 512, seed=1)
    weights[:, ::40] = 1 + 0.01 * weights[:, ::40]  # too many to tie with int8 in size
    x[:, ::40] = 100

    def centred_error():
        y, expected = multiply(x), product(x, weights)
        return error(y - y.mean(1, keepdims=True), expected - expected.mean(1, keepdims=True))

    assert generate(weights)["storage"] == "int8+outliers,column-scales,columns=13"
    assert centred_error() < 0.02
    generate(weights, "--format", "int8")
    assert centred_error() > 0.1
    assert probe(1 + 0.01 * gaussian(512, 512))["storage"].count("outliers") == 0
