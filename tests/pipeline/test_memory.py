"""Private memory grows with a tensor's packed size, and never with its size as f32."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BRIEF, BUILD, SOURCE, decode, gaussian, generate, report, tool

spec = importlib.util.spec_from_file_location("memory", SOURCE / "bench" / "memory.py")
memory = importlib.util.module_from_spec(spec)
spec.loader.exec_module(memory)

COLS = 1024
FEW_ROWS, MANY_ROWS = 5 * 1024, 37 * 1024  # both too many to be converted whole


def convert(rows, name, *options):
    shape = (COLS, rows) if "--transpose" in options else (rows, COLS)
    memory.write_checkpoint(Path("w.safetensors"), {"weight": shape})
    arguments = ("--tensor", "w.safetensors", "--batch", "1", "--time-limit", "0", "-q", *options)
    # Timing makes copies by the size of the CPU's cache, so the run that is measured times nothing.
    tool("gen", *arguments, "--format", name, "-o", "first")
    found = memory.measure([BUILD / "opscope-gen", *arguments, "--cache-only", "-o", "second"])
    assert found.formats == {name}
    return found


@pytest.mark.full
@pytest.mark.parametrize(
    "case",
    [("int8",), ("sparse24-int8+outliers", "--format", "sparse24-int8+outliers", "--transpose")],
    ids=["chosen", "every view at once"],
)
def test_peak_grows_by_about_twice_the_packed_size(case):
    small, large = convert(FEW_ROWS, *case), convert(MANY_ROWS, *case)
    packed = large.largest_packed - small.largest_packed
    # Until they are packed, codes take a byte each whatever their width.
    unpacked = max(packed, (MANY_ROWS - FEW_ROWS) * COLS)
    assert packed < large.peak - small.peak < 1.25 * (packed + unpacked)


@pytest.mark.full
def test_a_streamed_tensor_is_encoded_as_its_parts_are():
    weights = np.asfortranarray(gaussian(4100, COLS).astype(np.float16))
    generate(weights, "--format", "sparse24-int8")
    whole = decode()
    generate(weights[-70:], "--format", "sparse24-int8")
    assert np.array_equal(whole[-70:], decode())


def test_a_large_winner_is_encoded_again_after_a_rival_loses():
    memory.write_checkpoint(Path("w.safetensors"), {"weight": (16400, COLS)})
    options = ("--tensor", "w.safetensors", "--max-error", "0.2", "--explain", *BRIEF)
    (tensor,) = report("gen", *options)["tensors"]
    measured = [
        candidate
        for candidate in tensor["nominees"]
        if candidate["error"] and not candidate["estimated"]
    ]
    assert [candidate["outcome"] for candidate in measured] == [
        "chosen",
        "as small, but no more accurate",
    ]
    assert tensor["kernels"][0]["output_error"] == pytest.approx(tensor["weight_error"], rel=0.02)
