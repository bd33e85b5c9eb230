"""Other tools' format names are accepted where we have the equivalent, and else lead to ours."""

import re
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.helpers import BRIEF, gaussian, report, tool

KEPT = "A file already in that format is kept exactly with no --format"


def quantize(*options):
    arguments = ("--tensor", "w.npy", "-o", "w.opscope", "--weights-only", *BRIEF, *options)
    return report("gen", *arguments)["tensors"][0]


@pytest.mark.parametrize("name", ["Q4_0", "Q5_0", "Q8_0", "TQ2_0", "MXFP4"])
def test_a_ggml_name_holds_ggmls_values_in_as_many_bits(name):
    ggml_type = gguf.GGMLQuantizationType[name]
    blocks = gguf.quantize(gaussian(32, 256), ggml_type)
    np.save("w.npy", gguf.dequantize(blocks, ggml_type))
    tensor = quantize("--format", name)
    assert tensor["weight_error"] == 0
    assert tensor["bits_per_weight"] == pytest.approx(8 * blocks.size / (32 * 256), abs=0.01)


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("q4_0", "int4-g32"),
        ("q8-0", "int8-g32"),
        ("FP16", "f16"),
        ("bfloat16", "bf16"),
        ("float8_e4m3fn", "fp8-e4m3"),
        ("mxfp6_e3m2", "mx-e3m2"),
        ("MXFP8", "mx-e4m3"),
        ("INT4", "int4"),
        ("Int4-G32z", "int4-g32z"),
    ],
)
def test_reports_show_our_name(name, ours):
    np.save("w.npy", gaussian(16, 64))
    assert quantize("--format", name)["format"] == ours


@pytest.mark.parametrize(
    ("name", "nearest", "difference", "is_imported"),
    [
        ("q4_k", "int4-g32z", "two-level", True),
        ("Q4_K_M", "int4-g32z", "two-level", True),
        ("q6_k", "int6-g16", "two-level", True),
        ("q4_1", "int4-g32z", "zero point", True),
        ("iq4_nl", "lut4-g32", "table", True),
        ("NF4", "lut4-g64", "table", True),
        ("nvfp4", "mx-e2m1", "fp8 scale", True),
        ("gptq", "int4-g128", "error feedback", True),
        ("awq", "int4-g128z", "--calibration", True),
        ("W4A16", "int4-g128", "--activations float", True),
        ("iq2_xxs", "lut2-g32", "codebook", False),
    ],
)
def test_a_near_format_is_named_and_works(name, nearest, difference, is_imported):
    np.save("w.npy", gaussian(16, 256))
    message = tool("gen", "--tensor", "w.npy", "--format", name, status=2).stderr
    assert re.search(f"'{name}'; the nearest format is {nearest}, which .*{difference}", message)
    assert (KEPT in message) == is_imported
    assert quantize("--format", nearest)["format"] == nearest


@pytest.mark.parametrize("name", ["q4_kk", "q4_0_0", "q4_k_" + "m" * 200, "*"])
def test_other_names_are_unknown(name):
    assert "unknown format" in tool("gen", "--tensor", "w.npy", "--format", name, status=2).stderr


def test_override_files_take_the_same_names():
    np.save("w.npy", gaussian(16, 64))
    Path("overrides").write_text("w format=Q8_0\n")
    assert quantize("--overrides", "overrides")["format"] == "int8-g32"
    Path("overrides").write_text("w format=Q6_K\n")
    message = tool("gen", "--tensor", "w.npy", "--overrides", "overrides", status=2).stderr
    assert "the nearest format is int6-g16" in message
