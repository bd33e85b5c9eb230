"""ggml's newest types, in files that ggml itself quantizes, writes and decodes."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BRIEF, BUILD, decode, error, gaussian, multiply, product, report
from support.layers import assert_layers, refusal
from support.packing import HostMatrix, RefusedError, built_library

pytestmark = pytest.mark.full

# Each type's number, and the storage that holds it.
TYPES = {
    "NVFP4": (40, "lut4-g16,table-bytes=1"),
    "Q1_0": (41, "lut1-g128,table-bytes=1"),
    "Q2_0": (42, "ternary-g64"),
    "F8_E4M3": (43, "fp8-e4m3-tensor"),
}
ROWS, COLS = 37, 2304 + 128


class InitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


class Ggml:
    def __init__(self, path):
        self.library = ctypes.CDLL(str(path))

    def call(self, name, *arguments):
        """Arrays are passed by their address. The result is taken for a pointer or a size."""
        function = getattr(self.library, name)
        function.restype = c_void_p
        return function(*(a.ctypes if isinstance(a, np.ndarray) else a for a in arguments))

    def quantize(self, kind, values):
        number, (rows, cols) = c_int(TYPES[kind][0]), map(c_int64, values.shape)
        blocks = np.empty((len(values), self.call("ggml_row_size", number, cols)), np.uint8)
        self.call("ggml_quantize_chunk", number, values, blocks, c_int64(0), rows, cols, None)
        return blocks

    def dequantize(self, kind, blocks):
        values = np.empty((len(blocks), COLS), np.float32)
        self.call(f"dequantize_row_{kind.lower()}", blocks, values, c_int64(values.size))
        return values

    def write(self, kind, blocks, scale=None):
        """Writes w.gguf, with the layer a.weight."""
        context = c_void_p(self.call("ggml_init", InitParams(1 << 20)))
        file = c_void_p(self.call("gguf_init_empty"))
        tensors = [(b"a.weight", TYPES[kind][0], (COLS, len(blocks)), blocks)]
        tensors += [(b"a.scale", 0, (1, 1), np.float32([scale]))] if scale else []
        for name, number, shape, content in tensors:
            made = self.call("ggml_new_tensor_2d", context, c_int(number), *map(c_int64, shape))
            self.call("ggml_set_name", c_void_p(made), c_char_p(name))
            ctypes.memmove(
                self.call("ggml_get_data", c_void_p(made)), content.ctypes.data, content.nbytes
            )
            self.call("gguf_add_tensor", file, c_void_p(made))
        self.call("gguf_write_to_file", file, b"w.gguf", c_bool(False))
        self.call("gguf_free", file)
        self.call("ggml_free", context)


@pytest.fixture(scope="module")
def ggml():
    path = Path(os.environ.get("OPSCOPE_TEST_LLAMA", BUILD / "llama")) / "bin/libggml-base.so"
    if not path.exists():
        pytest.skip("there is no llama.cpp; scripts/setup.sh --full builds it")
    return Ggml(path)


def blocks_of(ggml, kind):
    return ggml.quantize(kind, gaussian(ROWS, COLS) * np.geomspace(0.01, 30, COLS, dtype="f4"))


@pytest.mark.parametrize("kind", TYPES)
def test_the_codes_are_kept(ggml, kind):
    blocks, x = blocks_of(ggml, kind), gaussian(3, COLS)
    expected = ggml.dequantize(kind, blocks)
    ggml.write(kind, blocks)
    (found,) = report("gen", "w.gguf", "-o", "k.opscope", *BRIEF)["tensors"]
    assert (found["storage"], found["kept"]) == (TYPES[kind][1], True)
    np.testing.assert_array_equal(decode(bundle="k.opscope"), expected)
    assert error(multiply(x, bundle="k.opscope"), product(x, expected)) < 0.012  # X may be int8
    ggml.write(kind, blocks, scale=0.3)
    found = assert_layers("w.gguf", {"a.weight": 0.3 * expected.astype("f8")}, tolerance=2**-22)
    assert found["a.weight"]["kept"]


@pytest.mark.parametrize("kind", TYPES)
def test_a_host_gets_its_blocks_and_rows_back(ggml, kind):
    blocks = blocks_of(ggml, kind)
    expected = ggml.dequantize(kind, blocks)
    matrix = HostMatrix(built_library(), TYPES[kind][1], expected.shape)
    matrix.from_ggml(kind, blocks)
    np.testing.assert_array_equal(matrix.rows(), expected)
    np.testing.assert_array_equal(ggml.dequantize(kind, matrix.to_ggml(kind, blocks)), expected)


def test_bytes_that_ggml_reads_and_never_writes(ggml):
    every_scale, threes = blocks_of(ggml, "NVFP4"), blocks_of(ggml, "Q2_0")
    every_scale.reshape(-1, 36)[:64, :4] = np.arange(256).reshape(64, 4)
    threes[5, 3] = 0b11100100
    for kind, blocks in ("NVFP4", every_scale), ("Q2_0", threes):
        ggml.write(kind, blocks)
        assert_layers("w.gguf", {"a.weight": ggml.dequantize(kind, blocks)})
    not_a_number = blocks_of(ggml, "F8_E4M3")
    not_a_number[2, 7] = 0xFF
    ggml.write("F8_E4M3", not_a_number)
    assert "row 2, column 7 is NaN" in refusal("w.gguf")
    for kind, blocks, words in ("F8_E4M3", not_a_number, "not finite"), ("Q2_0", threes, "code 3"):
        with pytest.raises(RefusedError, match=words):
            HostMatrix(built_library(), TYPES[kind][1], (ROWS, COLS)).from_ggml(kind, blocks)


def test_weights_go_to_ggml_only_if_it_holds_their_scales():
    codes = np.ones((1, 64), np.uint8)
    table = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]
    for kind, fields, words in (
        ("NVFP4", {"scales": np.full((1, 4), 1.0625), "table": table}, "a scale of 1.0625"),
        ("F8_E4M3", {"scales": [2]}, "has no scale"),
    ):
        matrix = HostMatrix(built_library(), TYPES[kind][1], codes.shape)
        matrix.from_codes({"codes": codes, **fields})
        with pytest.raises(RefusedError, match=words):
            matrix.to_ggml(kind, np.empty(64))
