"""The provider's MatMul and Gemm, against NumPy in f64."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from onnx_host import Session, declare, graph, node, settings
from support.helpers import error, gaussian

pytestmark = pytest.mark.full

N, K = 77, 200
W, X, BIAS = gaussian(K, N), gaussian(9, K, 1), 20 * gaussian(1, N, 2)[0]
ALL, INT8_ERROR = "took 1 of 1 weights", 0.015
UNSUPPORTED = "of a type, shape or layout that is not supported"


@pytest.fixture
def start(capfd):
    return partial(Session, capfd)


def matmul(weights=W, **options):
    return graph([node("MatMul", "x w")], {"w": weights}, dtype=weights.dtype, **options)


def operators_run(session, x):
    session(x)
    events = json.loads(Path(session.session.end_profiling()).read_text())
    return {event["args"].get("op_name") for event in events} & {"MatMul", "Add", "Gemm"}


def test_one_session_takes_any_shape(start):
    session = start(matmul())
    assert session.summary == ALL
    for shape in [(), (1,), (5,), (2, 9), (3, 1, 2, 7), (700,)]:
        x = np.random.default_rng(0).standard_normal((*shape, K), np.float32)
        y = session(x)
        assert y.shape == (*shape, N)
        assert 0.002 < error(y, x.astype(float) @ W) < INT8_ERROR


@pytest.mark.parametrize("shape", [(0,), (0, 5), (3, 0)])
def test_an_empty_batch_gives_an_empty_output(start, shape):
    assert start(matmul())(np.zeros((*shape, K), np.float32)).shape == (*shape, N)


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [((4, K + 1), f"{K + 1} channels, and the weights take {K}"), ((), "0 dimensions")],
)
def test_a_wrong_shape_fails_that_run_only(start, shape, complaint):
    session = start(matmul())
    with pytest.raises(Exception, match=complaint):
        session(np.zeros(shape, np.float32))
    assert error(session(X), X @ W) < INT8_ERROR


def test_a_nan_stays_in_its_own_row(start):
    x = X.copy()
    x[3, 5] = np.nan
    assert np.isnan(start(matmul())(x)).all(1).tolist() == [row == 3 for row in range(len(x))]


@pytest.mark.parametrize("operands", ["t b", "b t"])
def test_a_bias_joins_its_product(start, operands):
    nodes = [node("MatMul", "x w", "t"), node("Add", operands)]
    session = start(graph(nodes, {"w": W, "b": BIAS}), settings(enable_profiling=True))
    assert error(session(X) - BIAS, X @ W) < INT8_ERROR
    assert operators_run(session, X) == set()


@pytest.mark.parametrize("bias", [BIAS[None, None], BIAS[:1], gaussian(len(X), N)])
def test_other_addends_are_left_to_the_runtime(start, bias):
    nodes = [node("MatMul", "x w", "t"), node("Add", "t b")]
    session = start(graph(nodes, {"w": W, "b": bias}), settings(enable_profiling=True))
    assert session(X).shape == (X @ W + bias).shape
    assert error(session(X) - bias, X @ W) < INT8_ERROR
    assert operators_run(session, X) == {"Add"}


@pytest.mark.parametrize("other_use", ["output", "node", "subgraph"])
def test_a_product_that_is_also_used_without_its_bias(start, other_use):
    nodes = [node("MatMul", "x w", "t"), node("Add", "t b")]
    branch = graph([node("Identity", "t", "u")], {}, (), ["u"])
    users = {
        "output": [],
        "node": [node("Abs", "t", "z")],
        "subgraph": [node("If", "c", "z", then_branch=branch, else_branch=branch)],
    }[other_use]
    outputs = ["y", "z" if users else "t"]
    model = graph(nodes + users, {"w": W, "b": BIAS}, ["x", declare("c", bool, [])], outputs)
    y, other = start(model).session.run(None, {"x": X, "c": np.array(True)})
    assert error(y - BIAS, X @ W) < INT8_ERROR
    assert error(abs(other), abs(X @ W)) < INT8_ERROR


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("c_shape", [(), (N,), (1, N), (N, 1), (N, N)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(start, dtype, is_constant, c_shape, trans_a, trans_b):
    """M is N, so that a column of C cannot pass for a row."""
    x, w = gaussian(N, K, 3).astype(dtype), W.astype(dtype)
    c = np.asarray(10 * np.random.default_rng(4).standard_normal(c_shape), dtype)
    gemm = node("Gemm", "x w c", transA=trans_a, transB=trans_b, alpha=-0.75, beta=1.5)
    constants, feeds = ({"c": c}, {}) if is_constant else ({}, {"c": c})
    constants["w"] = w.T.copy() if trans_b else w
    session = start(graph([gemm], constants, ["x", *feeds], dtype=dtype), format="f32")
    y = session(x.T.copy() if trans_a else x, **feeds)
    assert (session.summary, y.dtype) == (ALL, dtype)
    expected = -0.75 * x.astype(float) @ w + 1.5 * c.astype(float)
    assert error(y, expected) < (1e-6 if dtype == np.float32 else 5e-4)


def test_gemm_adds_to_quantized_products_and_to_empty_ones(start):
    session = start(graph([node("Gemm", "x w c")], {"w": W}, ["x", "c"]))
    x, c = gaussian(600, K), 20 * gaussian(600, N, 5)
    assert error(session(x, c=c) - c, x @ W) < INT8_ERROR
    assert session(x[:0], c=c[:0]).shape == (0, N)
    with pytest.raises(Exception, match=f"cannot be broadcast to 600 x {N}"):
        session(x, c=c[:7])
    with pytest.raises(Exception, match="cannot have 3 dimensions"):
        session(x[None], c=c)


def test_a_beta_of_zero_hides_c(start):
    model = graph([node("Gemm", "x w c", beta=0.0)], {"w": W, "c": BIAS * np.nan})
    assert error(start(model)(X), X @ W) < INT8_ERROR


@pytest.mark.parametrize("attributes", [{}, {"beta": 3.0}])
@pytest.mark.parametrize("inputs", ["x w", "x w b"])
def test_a_bias_after_gemm_is_not_scaled_or_lost(start, inputs, attributes):
    nodes = [node("Gemm", inputs, "t", **attributes), node("Add", "t b")]
    session = start(graph(nodes, {"w": W, "b": BIAS}), settings(optimizes=False), format="f32")
    assert error(session(X), session.without_provider(X)) < 1e-6


@pytest.mark.parametrize(("name", "bound"), [("int8", INT8_ERROR), ("f16", 1e-3)])
def test_f16_models(start, name, bound):
    """int8 has kernels for X of f16, and f16 does not."""
    x, w, bias = (array.astype(np.float16) for array in (gaussian(300, K), W, BIAS / 20))
    nodes = [node("MatMul", "x w", "t"), node("Add", "t b")]
    session = start(graph(nodes, {"w": w, "b": bias}, dtype=np.float16), format=name)
    assert session.summary == ALL
    assert error(session(x), x.astype(float) @ w + bias) < bound


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_channel_with_a_large_gain_keeps_its_neighbours_precise(start, decomposed):
    x, gains, weights = gaussian(64, 256), np.ones(256, np.float32), gaussian(256, 64, 1)
    x[:, 7], gains[7], weights[7] = 100, 4, weights[7] / 2
    constants = {"w": weights, "g": gains, "b": 0 * gains}
    norm = [node("LayerNormalization", "x g b", "n")]
    if decomposed:
        norm = [node("Mul", "g x", "m"), node("Add", "m b", "n")]
    errors = []
    for between in ("Identity", "Neg"):  # which hides the normalization
        nodes = [*norm, node(between, "n", "t"), node("MatMul", "t w")]
        session = start(graph(nodes, constants))
        errors.append(error(session(x), session.without_provider(x)))
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_declined(start, value):
    weights = W.copy()
    weights[5, 6] = value
    assert start(matmul(weights)).is_left_alone("whose values cannot be packed", X)


@pytest.mark.parametrize(
    ("weights", "reason"),
    [
        (W[:, :15], "too small to gain"),
        (W[:, :0], "too small to gain"),
        (W[:, 0], UNSUPPORTED),
        (np.stack([W, -W]), UNSUPPORTED),
        (W.astype(np.float64), UNSUPPORTED),
        (W.astype(np.int32), UNSUPPORTED),
    ],
)
def test_other_weights_are_declined(start, weights, reason):
    assert start(matmul(weights.copy())).is_left_alone(reason, X.astype(weights.dtype))


def test_weights_that_a_run_may_override_are_declined(start):
    session = start(matmul(inputs=["x", declare("w", np.float32, W.shape)]))
    assert session.is_left_alone("not constant", X, w=-W)


def test_a_bias_that_a_run_may_override_is_not_frozen(start):
    nodes = [node("Gemm", "x w b", "t"), node("Add", "t b")]
    session = start(graph(nodes, {"w": W, "b": BIAS}, ["x", declare("b", np.float32, [N])]))
    assert session.summary == ALL
    assert error(session(X) - 2 * BIAS, X @ W) < INT8_ERROR
    assert error(session(X, b=-BIAS) + 2 * BIAS, X @ W) < INT8_ERROR


def test_a_constant_x_is_declined(start):
    model = graph([node("MatMul", "a w", "t"), node("Add", "t x")], {"a": X, "w": W})
    assert start(model, settings(optimizes=False)).is_left_alone(UNSUPPORTED, BIAS)


def test_weights_in_other_operators_are_counted(start):
    model = graph([node("FusedMatMul", "x w", alpha=2.0)], {"w": W})
    assert start(model).is_left_alone("in other operators", X)
    nodes = [node("DequantizeLinear", "q s", "w"), node("MatMul", "x w")]
    model = graph(nodes, {"q": (20 * W).astype(np.int8), "s": np.float32(0.05)})
    assert start(model).is_left_alone("not constant", X)


def test_a_product_of_two_inputs_is_not_mentioned(start):
    assert start(graph([node("MatMul", "x w")], {}, ["x", "w"])).lines == []
