"""The provider's MatMulNBits, against NumPy in f64 and against ONNX Runtime's own."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from onnx_host import Session, declare, graph, node, settings
from support.helpers import error, gaussian

pytestmark = pytest.mark.full

ALL = "took 1 of 1 weights"
UNSUPPORTED = "of a type, shape or layout that is not supported"


@pytest.fixture
def start(capfd):
    return partial(Session, capfd)


def packed(codes, bits):
    """Low bits first, with each row padded to whole bytes."""
    planes = (codes[..., None] >> np.arange(bits) & 1).reshape(len(codes), -1)
    return np.packbits(planes.astype(np.uint8), axis=1, bitorder="little")


@dataclass
class Layer:
    """K is ragged, and there is an odd number of most sizes of block."""

    bits: int = 4
    block: int = 32
    zeros: str = "absent"
    level: int = 4
    dtype: type = np.float32
    n: int = 37
    k: int = 600

    def __post_init__(self):
        random, blocks = np.random.default_rng(0), -(-self.k // self.block)
        codes = random.integers(1 << self.bits, size=(self.n, blocks * self.block))
        scales = random.normal(0, 0.1, (self.n, blocks)).astype(self.dtype)
        zeros = random.integers(1 << self.bits, size=scales.shape)
        self.constants = {"w": packed(codes, self.bits).reshape(self.n, blocks, -1), "s": scales}
        if self.zeros == "absent":
            zeros[:] = 1 << (self.bits - 1)
        elif self.zeros == "packed":
            self.constants["z"] = packed(zeros, self.bits)
        else:
            fractions = random.uniform(-1, 1, zeros.shape) * (self.zeros == "fractional")
            self.constants["z"] = zeros = (zeros + fractions).astype(self.dtype)
        zeros, scales = (array.astype(float).repeat(self.block, 1) for array in (zeros, scales))
        self.weights = ((codes - zeros) * scales)[:, : self.k]
        self.x = gaussian(9, self.k).astype(self.dtype)

    def graph(self, after=(), inputs=("x",), **attributes):
        names = " ".join(name if name in self.constants else "" for name in "wszgb").rstrip()
        attributes |= {"N": self.n, "K": self.k, "bits": self.bits, "block_size": self.block}
        output = "t" if after else "y"
        first = node("MatMulNBits", f"x {names}", output, accuracy_level=self.level, **attributes)
        return graph([first, *after], self.constants, inputs, dtype=self.dtype)


@pytest.mark.parametrize("zeros", ["absent", "packed", "whole", "fractional"])
@pytest.mark.parametrize("block", [16, 32, 64, 128, 256])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_every_weight_is_kept_or_the_node_is_declined(start, bits, block, zeros):
    layer = Layer(bits, block, zeros)
    has_kernel = (bits < 8 and block > 16) if zeros == "fractional" else (bits < 8 or block > 16)
    if not has_kernel and bits == 8 and zeros in ("whole", "fractional"):
        with pytest.raises(Exception, match=r"matmul_nbits\.cc"):  # nor has the runtime
            start(layer.graph())
        return
    session = start(layer.graph())
    if not has_kernel:
        assert session.is_left_alone("with no kernel", layer.x)
        return
    assert session.summary == ALL
    # Rounding changes no row of the identity.
    weights = session(np.eye(layer.k, dtype=np.float32)).T
    assert abs(weights - layer.weights).max() < 1e-6 * abs(layer.weights).max()
    for x in (layer.x, layer.x[:1], layer.x[:3]):
        assert error(session(x), x @ layer.weights.T) < 0.01


@pytest.mark.parametrize(
    ("bits", "zeros"), [(2, "packed"), (4, "absent"), (4, "packed"), (4, "whole"), (8, "packed")]
)
def test_the_runtime_reads_these_models_as_the_tests_do(start, bits, zeros):
    layer = Layer(bits, zeros=zeros, level=0)
    assert error(start(layer.graph()).without_provider(layer.x), layer.x @ layer.weights.T) < 1e-5


@pytest.mark.parametrize(
    ("layer", "storage"),
    [
        (Layer(), "int4-g32,scales=f32"),
        (Layer(dtype=np.float16), "int4-g32"),
        (Layer(block=256, zeros="packed"), "int4-g128z,scales=f32"),
        (Layer(bits=2, block=64), "int4-g32,scales=f32"),
        (Layer(block=128, k=128), "int4"),
    ],
)
def test_the_smallest_storage_is_taken(start, layer, storage):
    session = start(layer.graph(), settings(log_severity_level=1))
    assert f" in {storage}, with an error of 0 and int8 activations" in session.lines[0]
    assert error(session(layer.x), layer.x @ layer.weights.T) < 0.01


@pytest.mark.parametrize("option", [None, 1, 4])
@pytest.mark.parametrize("level", [0, 1, 2, 3, 4])
def test_x_is_rounded_only_at_level_4(start, level, option):
    layer = Layer(level=level)
    session = start(layer.graph(), **({"accuracy_level": str(option)} if option else {}))
    assert session.summary == ALL
    lowest, highest = (1e-3, 1e-2) if (option or level) == 4 else (0, 1e-6)
    assert lowest < error(session(layer.x), layer.x @ layer.weights.T) < highest


def test_a_node_that_forbids_rounding_is_declined_without_a_float_kernel(start):
    layer = Layer(bits=8, level=1)
    assert start(layer.graph()).is_left_alone("with no kernel", layer.x)


def test_codes_are_never_quantized_again(start):
    layer = Layer(bits=8)
    weights = start(layer.graph(), format="int4", max_error="1")(np.eye(layer.k, dtype="f4")).T
    assert error(weights, layer.weights) < 1e-6


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("biases", ["b", "c", "bc"])
def test_a_bias_as_an_input_or_as_a_node(start, biases, dtype, level):
    layer = Layer(zeros="packed", dtype=dtype, level=level)
    values = dict(zip(biases, 10 * gaussian(2, layer.n).astype(dtype), strict=False))
    layer.constants |= values
    session = start(layer.graph([node("Add", "t c")] if "c" in biases else []))
    x = layer.x.reshape(3, 3, -1)
    assert session.summary == ALL
    assert error(session(x), x @ layer.weights.T + sum(values.values())) < 0.01
    assert session(x[:, :0]).shape == (3, 0, layer.n)


def test_g_idx_is_taken_only_in_order(start):
    layer = Layer(zeros="packed", k=256)
    layer.constants["g"] = np.arange(layer.k, dtype=np.int32) // layer.block
    session = start(layer.graph())
    assert session.summary == ALL
    assert error(session(layer.x), layer.x @ layer.weights.T) < 0.01
    layer.constants["g"][[-1, -40]] = layer.constants["g"][[-40, -1]]
    assert start(layer.graph()).is_left_alone(UNSUPPORTED, layer.x)


@pytest.mark.parametrize("name", ["s", "z"])
def test_what_is_not_finite_is_declined(start, name):
    layer = Layer(zeros="whole")
    layer.constants[name][3, 4] = np.nan
    assert start(layer.graph()).is_left_alone("whose values cannot be packed", layer.x)


@pytest.mark.parametrize("name", ["s", "z", "b"])
def test_what_a_run_supplies_is_declined(start, name):
    layer = Layer(zeros="whole")
    layer.constants["b"] = gaussian(1, layer.n)[0]
    model = layer.graph(inputs=["x", declare(name, np.float32, layer.constants[name].shape)])
    model.initializer.remove(next(t for t in model.initializer if t.name == name))
    assert start(model).is_left_alone("not constant", layer.x, **{name: layer.constants[name]})


@pytest.mark.parametrize("name", ["w", "s", "z", "b"])
def test_a_tensor_that_is_too_short_is_the_runtimes_to_refuse(start, name):
    layer = Layer(zeros="packed")
    layer.constants["b"] = gaussian(1, layer.n)[0]
    layer.constants[name] = layer.constants[name][:-1]
    with pytest.raises(Exception, match=r"^(?!.*opscope)"):
        start(layer.graph())(layer.x)


def test_another_layout_of_the_codes_is_declined(start):
    assert start(Layer().graph(weight_prepacked=0)).summary == ALL
    assert start(Layer().graph(weight_prepacked=1)).is_left_alone(UNSUPPORTED, Layer().x)
