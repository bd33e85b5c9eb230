"""opscope.pack: an operation from a matrix in memory."""

import gc
import json
import os
import sys

import ml_dtypes
import numpy as np
import pytest
from support.helpers import BRIEF, error, gaussian, product, run, tool
from swapping import BIAS, K, N, W


def with_constant_columns():
    weights = gaussian(N, K)
    weights[:, [3, 77]] = W.std() + 0.01 * weights[:, [3, 77]]
    return weights


def with_small_columns():
    return gaussian(N, K) * np.where(np.arange(K) % 3, 1, 0.1).astype(np.float32)


def pruned():
    weights = gaussian(N, K)
    weights[:, ::4] = weights[:, 3::4] = 0
    return weights


MATRICES = {
    "int8": lambda: W,
    "int8+outliers,column-scales": with_constant_columns,
    "int8,column-scales": with_small_columns,
    "ternary": lambda: np.sign(np.round(W)) * np.float32(0.25),
    "int4": lambda: np.clip(np.round(3 * W), -8, 7),
    "sparse24-int8": pruned,
}


@pytest.mark.parametrize("storage", MATRICES)
def test_it_chooses_and_multiplies_as_opscope_gen_does(opscope, storage):
    weights, x = MATRICES[storage](), gaussian(5, K, 1)
    np.save("w.npy", weights)
    (tensor,) = json.loads(tool("gen", "w.npy", *BRIEF, "--json").stdout)["tensors"]
    assert tensor["storage"].partition(",columns=")[0] == storage
    op, tuned = opscope.pack(weights), opscope.Bundle("w.opscope")["w"]
    assert (op.format, op.activations, op.weight_bytes) == (
        tuned.format,
        tuned.activations,
        tuned.weight_bytes,
    )
    assert op.weight_error == pytest.approx(tuned.weight_error, rel=1e-4)
    assert error(op(x), tuned(x)) < 1e-5
    assert error(op(x, bias=BIAS), product(x, weights) + BIAS) < 0.02


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *[
            (name, 0.15)
            for name in ("int4", "q4_0", "int4-g128", "int4-g128z", "lut4-g32", "mx-e2m1")
        ],
        ("fp8-e4m3", 0.04),
        ("int8+outliers", 0.02),
        ("bf16", 0.004),
        ("f32", 1e-6),
    ],
)
def test_named_formats(opscope, name, limit):
    weights, x = gaussian(77, 333), gaussian(9, 333, 1)
    assert limit / 30 < error(opscope.pack(weights, name)(x), product(x, weights)) < limit


def test_the_budget(opscope):
    sizes = [opscope.pack(W, max_error=budget).weight_bytes for budget in (0.2, 0.02, 1e-3, 0)]
    assert sizes == sorted(set(sizes))
    assert opscope.pack(W, max_error=0).weight_error == 0
    with pytest.raises(opscope.Error, match=r"past max_error 0\.01"):
        opscope.pack(W, "int4", max_error=0.01)


def test_any_float_matrix_reads_like_a_plain_one(opscope):
    plain = W.astype(ml_dtypes.bfloat16).astype(np.float16).astype(np.float32)
    expected = opscope.pack(plain)(W)
    wide = np.zeros((N, K + 3), np.float32)
    wide[:, 1:-2] = plain
    others = [plain.astype(kind) for kind in (np.float64, ">f4", np.float16, ml_dtypes.bfloat16)]
    for weights in (*others, np.asfortranarray(plain), wide[:, 1:-2]):
        assert error(opscope.pack(weights)(W), expected) < 1e-6


def test_it_keeps_nothing_of_the_caller_s(opscope):
    weights = W.copy()
    op = opscope.pack(weights, "f32")
    weights[:] = 0
    del weights
    gc.collect()
    assert error(op(W), product(W, W)) < 1e-5


def test_weights_that_f16_scales_cannot_hold_get_another_format(opscope):
    assert error(opscope.pack(1e12 * W, max_error=0.11)(W), 1e12 * product(W, W)) < 0.11


def test_bad_input_is_refused(opscope):
    for kind, message, arguments in [
        (TypeError, "weights must be a NumPy array", [[[1.0]]]),
        (TypeError, "must be floats", [np.ones((4, 4), np.int8)]),
        (ValueError, "must be a matrix", [W[0]]),
        (ValueError, "must be a matrix", [W[:0]]),
        (opscope.Error, "NaN|finite", [np.where(W > 3, np.nan, W)]),
        (opscope.Error, "int44", [W, "int44"]),
        (opscope.Error, "no plan for lut3.*offers.*int4-g32", [W, "lut3"]),
        (opscope.Error, "no plan for lowrank", [W, "lowrank"]),
    ]:
        with pytest.raises(kind, match=message):
            opscope.pack(*arguments)
    with pytest.raises(ValueError, match="max_error"):
        opscope.pack(W, max_error=float("nan"))


def test_a_tuned_library_adds_formats_by_name_alone(site):
    tool("gen", "--shape", f"{N}x{K}", "--format", "int2", *BRIEF, "-o", "int2.opscope")
    code = f"""if True:
        import os, numpy, opscope
        w = numpy.random.default_rng(0).standard_normal(({N}, {K}))
        print(opscope.pack(w, "int2").format, opscope.pack(w, max_error=0.4).format)
        maps = open("/proc/self/maps").read()
        print("LLVM" in maps, "OPENBLAS_NUM_THREADS" in os.popen("env").read())"""
    settings = {**os.environ, "PYTHONPATH": str(site), "OPSCOPE_KERNELS": "absent:int2.opscope"}
    settings.pop("OPENBLAS_NUM_THREADS", None)
    done = run(sys.executable, "-c", code, env=settings)
    named, chosen, *leaks = done.stdout.split()
    assert (named, chosen != "int2", leaks) == ("int2", True, ["False", "False"])
    assert "ignoring absent in OPSCOPE_KERNELS" in done.stderr


@pytest.mark.full
def test_tensors(opscope, torch):
    weights = torch.nn.Parameter(torch.tensor(W).bfloat16())
    expected = opscope.pack(weights.detach().float().numpy())(W)
    assert np.array_equal(opscope.pack(weights)(torch.tensor(W)), expected)
