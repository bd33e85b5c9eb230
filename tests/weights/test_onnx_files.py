"""An ONNX model's layers are the matrices that ONNX Runtime multiplies by."""

import os
import resource
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.helpers import (
    BRIEF,
    BUILD,
    SANITIZED,
    decode,
    error,
    gaussian,
    multiply,
    product,
    report,
    run,
    tool,
)
from support.layers import assert_floats, assert_layers, converted, refusal

pytestmark = pytest.mark.full

W, SQUARE = gaussian(64, 24), gaussian(8, 8)
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def models():
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    return pytest.importorskip("support.onnx_models")


def test_square_matrices_come_out_the_right_way_round(models):
    node = models.node
    for nodes in (
        [node("MatMul", "x w")],
        [node("Gemm", "x w")],
        [node("Gemm", "x w", transB=1, alpha=0.5)],
        [node("FusedMatMul", "x w", transB=1, alpha=-2.0)],
        [node("Transpose", "w", "t"), node("MatMul", "x t")],
        [node("Transpose", "w", "t", perm=[0, 1]), node("MatMul", "x t")],
        [node("Transpose", "w", "t", perm=[1, 0]), node("Gemm", "x t", transB=1)],
        [node("Identity", "w", "i"), node("Cast", "i", "c", to=1), node("MatMul", "x c")],
        [node("MatMul", "w x", "t"), node("Transpose", "t")],
        [node("Gemm", "w x", "t", transA=1), node("Transpose", "t")],
    ):
        models.save(nodes, {"w": SQUARE})
        assert_floats("m.onnx", {"w": models.weights_by_running(8)})
    assert_floats("m.onnx", {"w": SQUARE.T}, "--transpose")


def test_tables_convolutions_and_stacks(models):
    node, stack = models.node, gaussian(3 * 8, 5).reshape(3, 8, 5)
    tensors = {"table": W, "pointwise": W[:, :, None, None], "stack": stack, "one": stack[:1]}
    tensors |= {"wide": np.ones((4, 4, 3, 3), "f4"), "grouped": W[:, :, None], "added": W}
    tensors |= {"indices": np.ones((4, 4), "i8"), "unused": W, "qkv": W}
    nodes = [node("Gather", f"{name} x", f"{name}_y") for name in ("table", "indices")]
    nodes += [node("Conv", f"x {name}", f"{name}_y") for name in ("pointwise", "wide")]
    nodes += [node("MatMul", f"x {name}", f"{name}_y") for name in ("stack", "one")]
    nodes += [node("Conv", "x grouped", group=2), node("Add", "x added", "sum")]
    models.save([*nodes, node("Attention", "x qkv", "a", domain="com.microsoft")], tensors)
    layers = {"table": W, "pointwise": W, "one": stack[0].T, "qkv": W.T}
    assert_floats("m.onnx", layers | {f"stack.{i}": stack[i].T for i in range(3)}, "--name=*")
    reasons = {entry["name"]: entry["reason"] for entry in converted("m.onnx")["skipped"]}
    assert set(reasons) == {"wide", "grouped", "added", "indices", "unused"}
    assert "it goes to Add" in reasons["added"]
    assert_floats("m.onnx", {"added": W.T}, "--name", "added", "--transpose")


def test_constants_and_subgraphs(models):
    node, others = models.node, [gaussian(8, 8, seed) for seed in range(1, 4)]
    constant = node("Constant", "", "w", value=models.tensor("", others[0]))
    first = models.graph([constant, node("MatMul", "x w"), node("Gemm", "x outer", "z")], inputs="")
    second = models.graph([node("Gemm", "x w", transB=1)], {"w": others[1]}, inputs="")
    body = models.graph([node("MatMul", "x hidden")], inputs="hidden")
    nodes = [node("If", "x", else_branch=first, then_branch=second), node("Loop", "x", body=body)]
    models.save(nodes, {"outer": SQUARE, "hidden": others[2]})
    assert_floats("m.onnx", {"outer": SQUARE.T, "w": others[0].T, "w#2": others[1]})


def test_a_tensor_is_one_layer_for_each_way_that_it_is_used(models):
    node = models.node
    tied = [node("Gather", "w x", "g"), node("Transpose", "w", "t"), node("MatMul", "g t")]
    models.save(tied, {"w": SQUARE})
    assert_floats("m.onnx", {"w": SQUARE})
    models.save([node("MatMul", "x w", "a"), node("Gemm", "a w", "b", transB=1)], {"w": SQUARE})
    assert_floats("m.onnx", {"w@a": SQUARE.T, "w@b": SQUARE})


@pytest.mark.parametrize("is_raw", [True, False])
def test_each_way_to_store_numbers(models, is_raw):
    helper = models.helper
    kinds = ("f4", "f8", "f2", ml_dtypes.bfloat16, "i4", "i8", "u4", "u8", "i2")
    arrays = {
        np.dtype(kind).name: (99 * gaussian(200, 90)).astype("i4").astype(kind) for kind in kinds
    }
    tensors = {
        name: helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape, a, is_raw)
        for name, a in arrays.items()
    }
    assert all(bool(tensor.raw_data) == is_raw for tensor in tensors.values())
    models.save([models.node("MatMul", f"x {name}", f"{name}_y") for name in arrays], tensors)
    assert_floats("m.onnx", {name: array.T.astype("f4") for name, array in arrays.items()})


def save_external(models, **options):
    Path("model").mkdir()
    nodes = [models.node("MatMul", "x a", "h"), models.node("Gemm", "h b", transB=1)]
    options |= {"save_as_external_data": True, "size_threshold": 0}
    models.onnx.save(models.model(nodes, {"a": W, "b": W + 1}), "model/model.onnx", **options)
    return {"a": W.T, "b": W + 1}


@pytest.mark.parametrize("options", [{"location": "data"}, {"all_tensors_to_one_file": False}])
def test_external_data(models, options):
    assert_floats("model", save_external(models, **options))


@pytest.mark.parametrize("blobs", ["hub/models--a--b/blobs", "hub/blobs/12"])
def test_external_data_in_hugging_faces_cache(models, blobs):
    layers, snapshot = (
        save_external(models, location="data"),
        Path("hub/models--a--b/snapshots/1/onnx"),
    )
    snapshot.mkdir(parents=True)
    for name, folder in ("model.onnx", Path("hub/models--a--b/blobs/x")), ("data", Path(blobs)):
        folder.mkdir(parents=True, exist_ok=True)
        (snapshot / name).symlink_to(
            os.path.relpath(Path("model", name).rename(folder / "f"), snapshot)
        )
    assert_floats(snapshot / "model.onnx", layers)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("location", "../model2/data", "not within the model's folder"),
        ("location", "{here}/model2/data", "not within the model's folder"),
        ("location", "link", "outside the model's folder"),
        ("location", "linked/data", "outside the model's folder"),
        ("location", "absent", "cannot open model/absent"),
        ("offset", "7000", "past the end of data"),
        ("offset", str(2**64 - 1), "past the end of data"),
        ("offset", "-1", "is not a number"),
        ("length", "8", "does not hold the 6144 bytes"),
    ],
)
def test_external_data_that_is_not_the_models(models, key, value, words):
    save_external(models, location="data")
    shutil.copytree("model", "model2")
    Path("model/link").symlink_to("../model2/data")
    Path("model/linked").symlink_to("../model2")
    model = models.onnx.load("model/model.onnx", load_external_data=False)
    (entry,) = (entry for entry in model.graph.initializer[0].external_data if entry.key == key)
    entry.value = value.format(here=Path.cwd())
    Path("model/model.onnx").write_bytes(model.SerializeToString())
    assert words in refusal("model")


def test_weights_are_not_copied_into_memory(models):
    def cap():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
        if not SANITIZED:  # whose shadow memory counts
            resource.setrlimit(resource.RLIMIT_DATA, (48 << 20,) * 2)

    large = models.tensor("", np.zeros((4096, 4096), "f4"))
    inner = models.graph([models.node("Constant", "", "c", value=large)], inputs="")
    nodes = [models.node("If", "x", "i", then_branch=inner), models.node("MatMul", "x w")]
    models.save(nodes, {"w": SQUARE})
    assert "called 'w'" in tool("probe", "m.onnx", "--name=v", preexec_fn=cap, status=2).stderr


def codes(kind, *shape):
    limits = ml_dtypes.iinfo(kind)
    return RANDOM.integers(limits.min, limits.max + 1, shape).astype(kind)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.1, shape).astype("f4")


INT4, UINT4, E4M3 = ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn
# A K x N matrix, its scales, any zero points, the attributes, and the format that holds them.
DEQUANTIZED = [
    (codes("i1", 64, 23), scales(), None, {}, "int8"),
    (codes("u1", 64, 23), scales(), None, {}, "int8z"),
    (codes("u1", 64, 64), scales(64), codes("u1", 64), {}, "int8z"),
    (codes("i1", 64, 23), scales(23), codes("i1", 23), {"axis": -1}, "int8z"),
    (codes(INT4, 80, 23), scales(3, 23), None, {"axis": 0, "block_size": 32}, "int4-g32"),
    (
        codes(UINT4, 64, 23),
        scales(4, 23),
        codes(UINT4, 4, 23),
        {"axis": 0, "block_size": 16},
        "int4-g16z",
    ),
    (codes(INT4, 33, 23), scales(23), codes(INT4, 23), {}, "int4z"),
    (codes(ml_dtypes.int2, 64, 23), scales(23), None, {}, "int2"),
    (W.astype(E4M3), scales(), np.zeros((), E4M3), {}, "fp8-e4m3-tensor"),
    (W.astype(ml_dtypes.float8_e5m2), scales(24), None, {}, "fp8-e5m2"),
    (W.astype(E4M3), scales(2, 24), None, {"axis": 0, "block_size": 32}, "fp8-e4m3-g32"),
]


@pytest.mark.parametrize("case", DEQUANTIZED, ids=lambda case: case[-1])
@pytest.mark.parametrize("is_n_by_k", [False, True])
def test_dequantize_linear_is_kept(models, case, is_n_by_k):
    from onnx.reference import ReferenceEvaluator  # ONNX Runtime lacks some of these types

    *arrays, attributes, format_name = case
    tensors = {
        k: a.T.copy() if is_n_by_k else a
        for k, a in zip("wsz", arrays, strict=True)
        if a is not None
    }
    attributes = (
        attributes | {"axis": (attributes.get("axis", 1) + 1) % 2} if is_n_by_k else attributes
    )
    dequantize = models.node("DequantizeLinear", " ".join(tensors), "d", **attributes)
    models.save([dequantize, models.node("Gemm", "x d", transB=int(is_n_by_k))], tensors, opset=25)
    (expected,) = ReferenceEvaluator("m.onnx").run(None, {"x": np.eye(len(arrays[0]), dtype="f4")})
    found = assert_layers("m.onnx", {"w": expected.T})["w"]
    assert (found["format"], found["kept"]) == (format_name, True)


def test_the_axis_follows_a_transpose(models):
    tensors = {"w": codes("i1", 8, 8), "s": scales(8)}
    nodes = [models.node("Transpose", "w", "t"), models.node("DequantizeLinear", "t s", "d")]
    models.save([*nodes, models.node("MatMul", "x d")], tensors)
    assert_layers("m.onnx", {"w": models.weights_by_running(8)})


def assert_kept(models, path, cols, format_name, tolerance=0):
    """Of a model of one layer."""
    (found,) = report("gen", path, "-o", "w.opscope", *BRIEF)["tensors"]
    assert (found["format"], found["kept"]) == (format_name, True)
    expected, x = models.weights_by_running(cols, path), gaussian(3, cols)
    np.testing.assert_allclose(decode(), expected, tolerance)
    assert error(multiply(x), product(x, expected)) < 0.012  # X is int8


@pytest.mark.parametrize(
    ("kind", "per_channel"), [("QInt8", True), ("QUInt8", True), ("QUInt8", False)]
)
def test_dynamic_quantization_is_kept(models, kind, per_channel):
    """As it is written, and as ONNX Runtime's optimizer fuses it. An identity X rounds exactly."""
    from onnxruntime import quantization

    models.save([models.node("MatMul", "x w")], {"w": gaussian(64, 64) + 0.5})
    options = {"weight_type": quantization.QuantType[kind], "per_channel": per_channel}
    quantization.quantize_dynamic("m.onnx", "q.onnx", **options)
    fusing = models.onnxruntime.SessionOptions()
    fusing.optimized_model_filepath = "fused.onnx"
    models.onnxruntime.InferenceSession("q.onnx", fusing)
    for path, operator in ("q.onnx", b"MatMulInteger"), ("fused.onnx", b"DynamicQuantizeMatMul"):
        assert operator in Path(path).read_bytes()
        assert_kept(models, path, 64, "int8" if kind == "QInt8" else "int8z", 2**-21)


def test_dynamically_quantized_tables_and_convolutions_are_kept(models):
    from onnxruntime import quantization

    nodes = [models.node("Conv", "x c bias"), models.node("Gather", "table rows", "found")]
    tensors = {"c": SQUARE[:, :, None], "bias": SQUARE[0], "table": SQUARE, "rows": np.arange(2)}
    models.save(nodes, tensors, outputs="y found")
    quantization.quantize_dynamic("m.onnx", "q.onnx")
    found = converted("q.onnx")["tensors"]
    assert {t["name"] for t in found if t["kept"]} == {"c_quantized", "table_quantized"}
    for tensor in found:
        assert np.abs(decode("--name", tensor["name"]) - SQUARE).max() < np.abs(SQUARE).max() / 253


@pytest.mark.parametrize("layout", ["QDQ", "QOperator"])
def test_static_quantization_is_kept(models, layout):
    """Its outputs are rounded too, so each weight is compared with the float that it came from."""
    from onnxruntime import quantization

    class Inputs(quantization.CalibrationDataReader):
        batches = iter([{"x": gaussian(4, 8)}])

        def get_next(self):
            return next(self.batches, None)

    node, uneven = models.node, SQUARE * np.geomspace(1, 30, 8, dtype="f4")
    nodes = [node("MatMul", "x a", "h"), node("Gemm", "h b bias", "i", transB=1)]
    nodes += [node("Reshape", "i shape", "image"), node("Conv", "image c")]
    tensors = {"a": uneven, "b": uneven.T.copy(), "c": uneven.T.reshape(8, 8, 1, 1).copy()}
    models.save(nodes, tensors | {"bias": SQUARE[0], "shape": np.array([-1, 8, 1, 1])})
    options = {"quant_format": quantization.QuantFormat[layout], "per_channel": True}
    quantization.quantize_static("m.onnx", "q.onnx", Inputs(), **options)
    found = converted("q.onnx")["tensors"]
    assert sorted(t["name"] for t in found if t["kept"]) == [f"{k}_quantized" for k in "abc"]
    half_step = np.abs(uneven.T).max(1, keepdims=True) / 253
    for tensor in found:
        assert (np.abs(decode("--name", tensor["name"]) - uneven.T) <= half_step).all()


@pytest.mark.parametrize(
    ("options", "format_name"),
    [
        ({"is_symmetric": True}, "int4-g32"),
        ({}, "int4-g32z"),
        ({"bits": 8}, "int8-g32z"),
        ({"bits": 2}, "int2-g32z"),
        ({"block_size": 128}, "int4z"),
        ({"quant_format": "QDQ"}, "int4-g32z"),
    ],
)
def test_block_quantization_is_kept(models, options, format_name):
    """K ends within a block, and a row has an odd number of them."""
    pytest.importorskip("onnx_ir")  # which the quantizer needs
    from onnxruntime.quantization import QuantFormat, matmul_nbits_quantizer

    options = {"block_size": 32} | options
    options["quant_format"] = QuantFormat[options.get("quant_format", "QOperator")]
    model = models.model([models.node("MatMul", "x w")], {"w": gaussian(80, 24) + 0.5})
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(model, **options)
    quantizer.process()
    quantizer.model.save_model_to_file("q.onnx", True)
    assert_kept(models, "q.onnx", 80, format_name, 2**-22)


NBITS = {"w": codes("u1", 24, 2, 16), "s": scales(48)}
SIZES = {"K": 64, "N": 24, "block_size": 32}


def test_nbits_with_float_zero_points_and_activation_order(models):
    extra = {"z": codes(UINT4, 48).astype("f4"), "g": RANDOM.permutation(64).astype("i4") % 2}
    models.save([models.node("MatMulNBits", "x w s z g", **SIZES)], NBITS | extra)
    found = assert_layers("m.onnx", {"w": models.weights_by_running(64)}, tolerance=2**-18)
    assert "gathered" in found["w"]["storage"]


def after_dequantizing(**attributes):
    return [("DequantizeLinear", "w s", "d", attributes), ("MatMul", "x d", "y", {})]


def by_way_of(operator, inputs, **attributes):
    return [(operator, inputs, "d", attributes), ("MatMul", "x d", "y", {})]


BYTES = {"w": codes("i1", 64, 64), "s": scales()}
REFUSED = {
    "scales are for each input column": (after_dequantizing(axis=0), BYTES | {"s": scales(64)}),
    "blocks run along N": (after_dequantizing(block_size=32), BYTES | {"s": scales(64, 2)}),
    "groups of 8": (after_dequantizing(axis=0, block_size=8), BYTES | {"s": scales(8, 64)}),
    "does not fit its layer": (after_dequantizing(), BYTES | {"s": scales(63)}),
    "type I16": (after_dequantizing(), BYTES | {"w": codes("i2", 4, 4)}),
    "type F4": (after_dequantizing(), BYTES | {"w": W.astype(ml_dtypes.float4_e2m1fn)}),
    "a stack of matrices": (after_dequantizing(), BYTES | {"w": codes("i1", 2, 4, 4)}),
    "by way of DequantizeLinear": (by_way_of("DequantizeLinear", "w x"), BYTES),
    "by way of Cast": (by_way_of("Cast", "w", to=1), BYTES),
    "by way of CastLike": (by_way_of("CastLike", "w s"), {"w": W, "s": codes("i1", 1)}),
    "by way of Mul": (by_way_of("Mul", "w s"), BYTES | {"w": W}),
    "by way of QuantizeLinear": (
        [("QuantizeLinear", "w s", "q", {}), *by_way_of("DequantizeLinear", "q s")],
        BYTES | {"w": W},
    ),
    "no scale is found": ([("MatMulInteger", "x w", "y", {})], BYTES),
    "computed as the model runs": ([("DynamicQuantizeMatMul", "x w x", "y", {})], BYTES),
    "ms.MatMulBnb4": ([("MatMulBnb4", "x w s", "y", {})], BYTES | {"w": codes("u1", 64)}),
    "transBatchB": ([("FusedMatMul", "x w", "y", {"transBatchB": 1})], {"w": W}),
    "weight_prepacked": ([("MatMulNBits", "x w s", "y", SIZES | {"weight_prepacked": 1})], NBITS),
    "with 3 bits": ([("MatMulNBits", "x w s", "y", SIZES | {"bits": 3})], NBITS),
    "the shape of w": ([("MatMulNBits", "x w s", "y", SIZES | {"K": 65})], NBITS),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_kept_is_refused_and_can_be_left_out(models, words):
    steps, tensors = REFUSED[words]
    nodes = [models.node(*step, **attributes) for *step, attributes in steps]
    models.save([*nodes, models.node("MatMul", "x good", "other")], tensors | {"good": SQUARE})
    assert words in refusal("m.onnx")
    assert_floats("m.onnx", {"good": SQUARE.T}, "--exclude", "w")


def test_fractional_zero_points_are_refused(models):
    models.save([models.node("MatMulNBits", "x w s z", **SIZES)], NBITS | {"z": scales(48)})
    assert "no 4-bit codes" in refusal("m.onnx")


def test_a_spoilt_model(models):
    def spoilt(change):
        model = models.model([models.node("MatMul", "x w")], {"w": W})
        change(model.graph)
        Path("m.onnx").write_bytes(model.SerializeToString())
        return refusal("m.onnx")

    assert "does not hold the 12288 bytes" in spoilt(lambda g: g.initializer[0].dims.append(2))
    assert "negative dimension" in spoilt(lambda g: g.initializer[0].dims.append(-1))
    assert "limit of 32 dimensions" in spoilt(lambda g: g.initializer[0].dims.extend([1] * 31))
    assert "sparse tensors" in spoilt(lambda g: g.sparse_initializer.add())
    Path("m.onnx").write_bytes(Path("m.onnx").read_bytes()[:1000])
    assert "as an ONNX model: it is truncated" in refusal("m.onnx")


def test_opscope_run_names_onnx_and_needs_no_protobuf(models):
    models.save([models.node("MatMul", "x w")], {"w": W})
    tool("gen", "m.onnx", *BRIEF)
    done = tool("run", "m.opscope", "--input", "m.onnx", "--output", "y.npy", status=2)
    assert "this is an ONNX model" in done.stderr
    assert "protobuf" not in run("ldd", BUILD / "opscope-run").stdout


@pytest.mark.unsanitized
def test_minilm_is_the_model_that_it_was_exported_from():
    hub = pytest.importorskip("huggingface_hub")
    from safetensors.numpy import load_file

    try:
        stored = hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    except (OSError, hub.errors.HfHubHTTPError) as failure:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {failure}")
    left = {k: w for k, w in load_file(stored).items() if w.ndim == 2 and w.dtype == "f4"}
    for tensor in converted(path)["tensors"]:
        values = decode("--name", tensor["name"])
        (name,) = (
            k for k, w in left.items() if w.shape == values.shape and error(values[:8], w[:8]) < 0.1
        )
        assert tensor["kept"]
        assert error(values, left.pop(name)) < 0.2
    assert set(left) == {"pooler.dense.weight"}
