"""Real weights go from a file to a bundle, whose products agree with NumPy's."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.helpers import (
    BRIEF,
    data,
    decode,
    error,
    gaussian,
    generate,
    multiply,
    needs_avx2,
    product,
    read_bin,
    report,
    tool,
    write_bin,
)

BATCHES = (1, 3, 64, 130)


def check_products(bundle, tensor, weights):
    named = ("--name", tensor["name"])
    decoded = decode(*named, bundle=bundle)
    assert error(decoded, weights) == pytest.approx(tensor["weight_error"], rel=1e-3, abs=1e-7)
    reported = max(kernel["output_error"] for kernel in tensor["kernels"])
    for m in BATCHES:
        # The relative error of a few outputs is mostly chance, so small ones pool several calls.
        calls = -(-32 // (m * len(weights)))
        x = gaussian(calls * m, weights.shape[1], seed=m)
        y = np.vstack([multiply(rows, *named, bundle=bundle) for rows in np.split(x, calls)])
        assert error(y, product(x, weights)) <= 2 * reported, (tensor["name"], m)
        if tensor["activations"] == "float":
            assert error(y, product(x, decoded)) <= 1e-5, (tensor["name"], m)


@pytest.mark.full
@pytest.mark.parametrize("options", [(), ("--activations", "float", "--effort", "quick")])
def test_trained_matrix(options):
    path = data("weights/g2p_enc_w_hh.bin")
    (tensor,) = report("gen", "--tensor", path, *options)["tensors"]
    assert (tensor["name"], tensor["format"]) == ("g2p_enc_w_hh", "int8")
    assert [kernel["batch"] for kernel in tensor["kernels"]] == [1, 4, 8, 16, 64, 512]
    check_products("g2p_enc_w_hh.opscope", tensor, read_bin(path))
    tool("run", "g2p_enc_w_hh.opscope", "--verify")


@pytest.mark.full
@pytest.mark.parametrize("activations", ["auto", "float"])
def test_every_matrix_of_minilm(activations):
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except (OSError, hub.errors.HfHubHTTPError) as failure:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {failure}")
    matrices = {
        name: weights
        for name, weights in load_file(path).items()
        if weights.ndim == 2 and weights.dtype.kind == "f"
    }
    options = ("--activations", activations, "--time-limit", "0", "--batch", "1,64")
    if activations == "float":  # one layer has every shape but the embeddings'
        matrices = {name: matrix for name, matrix in matrices.items() if ".layer.5." in name}
        options += ("--name", "*.layer.5.*")
    tensors = report("gen", "--tensor", path, *options)["tensors"]
    assert {tensor["name"] for tensor in tensors} == set(matrices)
    for tensor in tensors:
        assert tensor["weight_error"] <= 0.02
        check_products("model.opscope", tensor, matrices[tensor["name"]])


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        *("int8", "int4", "int4-g32", "int4-g512", "int3-g64z", "ternary", "lut4", "lut2-row"),
        *("lut8", "sparse24", "sparse24-f16", "lowrank", "lowrank-8", "fp8-e5m2-b128", "mx-e2m1"),
        *("int4-g32+outliers", "f16", "bf16", "f32"),
    ],
)
def test_forced_format(name):
    weights = gaussian(70, 300)
    tensor = generate(weights, "--format", name, "--activations", "float")
    assert tensor["format"].startswith(name)
    check_products("w.opscope", tensor, weights)


@pytest.mark.parametrize(("io_type", "bound"), [("f16", 1e-3), ("bf16", 8e-3)])
def test_io_types(io_type, bound):
    weights, x = gaussian(33, 100), gaussian(5, 100, seed=1)
    assert (
        generate(weights, "--format", "f32", "--io-type", io_type)["kernels"][0]["io_type"]
        == io_type
    )
    assert 1e-5 < error(multiply(x), product(x, weights)) < bound


@needs_avx2
def test_two_architectures_share_a_bundle():
    weights, x = gaussian(40, 96), gaussian(7, 96, seed=1)
    tensor = generate(weights, "--arch", "portable,avx2")
    assert [kernel["arch"] for kernel in tensor["kernels"]] == ["avx2", "portable"]
    assert error(multiply(x, "--arch", "portable"), multiply(x)) < 1e-6
    assert "2 plans verified" in tool("run", "w.opscope", "--verify").stdout


def test_inputs_of_any_rank_and_type():
    weights = gaussian(5, 40)
    generate(weights, "--format", "f32")
    for x in (gaussian(1, 40)[0], gaussian(6, 40).reshape(2, 3, 40), gaussian(4, 40).T.copy().T):
        for typed in (x, x.astype(">f8"), x.astype(np.float16)):
            np.testing.assert_allclose(multiply(typed), product(typed, weights), atol=1e-4)
    assert multiply(np.zeros((0, 40), np.float32)).shape == (0, 5)


def test_sums_do_not_overflow_half_precision():
    generate(np.full((16, 128), 0.007, np.float32), "--format", "int4")
    np.testing.assert_allclose(multiply(np.full((1, 128), 100, np.float32)), 89.6, rtol=1e-6)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "shape", "waves", "least"),
    [
        ("mx-e4m3", (4, 64, 8), (1.5, 0.13, 1.2, 0.07), 0.99),
        ("mx-e3m0", (4, 64, 8), (1.5, 0.13, 1.2, 0.07), 0.9),
        ("fp8-e4m3-tensor", (8, 128, 16), (1.3, 0.11, 1, 0.05), 0.95),
    ],
)
def test_cosine_with_both_operands_quantized(name, shape, waves, least):
    m, k, n = shape
    x = (waves[0] * np.sin(waves[1] * np.arange(m * k))).reshape(m, k).astype(np.float32)
    stored = (waves[2] * np.cos(waves[3] * np.arange(k * n))).reshape(k, n).astype(np.float32)
    generate(stored, "--transpose", "--format", name, "--activations", name)
    got, wanted = multiply(x).ravel(), product(x, stored.T).ravel()
    assert least <= got @ wanted / np.linalg.norm(got) / np.linalg.norm(wanted) < 1 - 1e-7
    assert error(got, product(x, decode()).ravel()) > 1e-4, "X was not rounded"


def test_report_has_the_contracted_fields():
    write_bin("w.bin", gaussian(64, 256))
    whole = report(
        "gen", "--tensor", "w.bin", "--batch", "8", "--effort", "quick", "--threads", "2"
    )
    timed = report("run", "w.opscope", "--bench", "--batch", "8")
    for result in (whole, timed):
        (tensor,) = result["tensors"]
        (kernel,) = tensor["kernels"]
        assert result["version"] == 1
        assert {"name", "rows", "cols", "format", "bits_per_weight", "exact"} < set(tensor)
        assert {"arch", "device", "kernel", "reference_microseconds", "tried", "gbps"} < set(kernel)
        assert (kernel["target"], kernel["verified"], kernel["timing"]) == (
            "cpu",
            "device",
            "measured",
        )
        assert (kernel["io_type"], kernel["activations"], kernel["rejected"]) == ("f32", "int8", 0)
        assert kernel["gops"] == pytest.approx(2 * 8 * 64 * 256 / kernel["microseconds"] / 1e3)
        assert tensor["weight_error"] < kernel["output_error"] < 0.03


def test_summary_is_on_stdout_and_progress_is_not():
    write_bin("w.bin", gaussian(64, 256))
    done = tool("gen", "--tensor", "w.bin", *BRIEF)
    for words in (
        "format: int8",
        "why:",
        "GOP/s",
        "GB/s",
        "vs untuned",
        "pkg-config",
        "int4-g32 at",
    ):
        assert words in done.stdout
    assert "tuning" in done.stderr
    assert "tuning" not in done.stdout
    assert tool("gen", "--tensor", "w.bin", *BRIEF, "-q", "-o", "quiet").stderr == ""


def test_extreme_calibration_data_does_not_condemn_right_kernels():
    weights, x = 0.01 * gaussian(32, 128), gaussian(40, 128)
    x[0, 5] = 20000
    np.save("huge.npy", x)
    generate(weights, "--calibration", "huge.npy", "--io-type", "f16", "--batch", "128")
    np.save("ones.npy", np.ones((4, 128)))
    centred = weights - weights.mean(1, keepdims=True)
    assert generate(centred, "--calibration", "ones.npy", "--format", "f32")["exact"]


def test_outputs_past_the_io_type_are_refused():
    np.save("w.npy", 1e12 * gaussian(8, 32))
    assert "overflow f16" in tool("gen", "--tensor", "w.npy", "--io-type", "f16", status=2).stderr
