"""A short pass of each fuzz target, and the faults that longer ones have found."""

import json
import struct
from pathlib import Path

import fuzzing
import pytest
from support.entries import edit_search, entries, read_entry, rewrite_entry
from support.helpers import SANITIZED, gaussian, generate

pytestmark = pytest.mark.full

# The inputs to try, and fewer edges than the seeds alone reach: stale seeds would test nothing.
PASSES = {
    "tensors": (2000, 1500),
    "onnx": (2000, 900),
    "torch": (2000, 900),
    "cache": (1000, 350),
    "weights": (10000, 700),
    "locks": (2000, 300),
    "overrides": (5000, 140),
    "ptx": (2000, 600),
}


@pytest.mark.skipif(SANITIZED, reason="the targets bring their own sanitizers to the plain build")
def test_a_short_pass_finds_nothing():
    """One test, so that one worker builds the targets and makes the seeds."""
    assert set(PASSES) == set(fuzzing.TARGETS)
    fuzzing.build()
    for name, (runs, least_edges) in PASSES.items():
        outcome = fuzzing.fuzz(name, Path.cwd(), "-seed=1", f"-runs={runs}")
        assert not outcome.fault, outcome.fault
        assert outcome.runs >= runs, name
        assert outcome.edges >= least_edges, name


def test_a_search_of_the_wrong_types_is_done_again():
    weights = gaussian(4, 8)
    generate(weights, "--format", "f32")
    (entry,) = entries("searches")
    for members in ({"trials": []}, {"finalists": 19}, {"seconds": -1.0}):
        edit_search(entry, **members)
        assert generate(weights, "--format", "f32")["kernels"][0]["cache"] == "miss"
        assert json.loads(read_entry(entry))["finalists"]
    edit_search(entry, effort=77)
    tensor = generate(weights, "--format", "f32", "--lock", "lock")
    assert '"effort": "none"' in Path("lock").read_text()
    assert tensor["kernels"][0]["cache"] == "hit"


@pytest.mark.cold
def test_a_cuda_object_that_claims_too_much_is_compiled_again():
    arguments = (gaussian(4, 8), "--format", "f16", "--target", "cuda", "--arch", "sm_80")
    generate(*arguments)
    entry = next(path for path in entries("objects") if not read_entry(path).startswith(b"\x7f"))
    whole = read_entry(entry)
    rewrite_entry(entry, whole[:8] + struct.pack("<Q", 2**40) + whole[16:])
    generate(*arguments, "-o", "again")
    assert read_entry(entry) == whole
