"""A manifest's sketch is of the weights as NumPy rounds them, to the last bit."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.layers import converted

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def sketch_of(row):
    np.save("w.npy", np.float32([row]))
    converted("w.npy", "--format", "f32")
    return json.loads(Path("w.opscope/manifest.json").read_text())["tensors"][0]["sketch"]


@pytest.mark.parametrize("size", [2.0**-26, 2.0**-15, 1, 2.0**14])
def test_each_type_s_sums_are_those_of_the_rounded_weights(size):
    """With 12 bits, many lie halfway between two of f16's values, or of bf16's."""
    row = np.random.default_rng(0).integers(-4094, 4095, 1000).astype("f4") * np.float32(
        size / 1024
    )
    whole = sketch_of(row)
    for name, kind in TYPES.items():
        assert whole[name] == sketch_of(row.astype(kind))["f32"], name


def test_f16_s_sums_are_left_out_once_a_weight_overflows():
    assert sketch_of([1, -65519])["f16"] == sketch_of([1, -65504])["f32"]
    for weight in 65520, -1e20, 2.0**114, 2.0**115, 2.0**116, 3e38:
        assert "f16" not in sketch_of([1, weight])
