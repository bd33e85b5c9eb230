"""A warning that applies to many tensors is one line, which names the worst."""

import json

import numpy as np
from support.gpus import ONE_KERNEL, needs_cuda
from support.helpers import gaussian, tool


def run(tensors, *options):
    """The warnings, and the report's tensors."""
    np.savez("m.npz", **tensors)
    done = tool("gen", "--tensor", "m.npz", "--json", *options)
    lines = [line for line in done.stderr.splitlines() if line.startswith("warning: ")]
    return lines, json.loads(done.stdout)["tensors"]


def test_tensors_past_the_budget_share_a_line():
    model = {f"t{i}": gaussian(32, 64, i) for i in range(5)}
    model["t2"] **= 3  # heavy tails, which quantize worst
    model["exact"] = np.zeros((32, 64), np.float32)
    for _ in ("chosen", "cached"):
        (line,), tensors = run(model, "--weights-only", "--format", "int4")
        worst = max(tensor["budgeted_error"] for tensor in tensors)
        assert line.startswith(f"warning: t2: int4 has an error of {worst:.3g}, past the default")
        assert "the worst of 5 such tensors; --json" in line


def test_a_single_tensor_keeps_its_plain_line():
    (line,), _ = run({"t": gaussian(32, 64)}, "--weights-only", "--format", "int4")
    assert line.endswith("past the default budget of 0.02")


def test_remarks_on_formats_share_a_line():
    model = {f"t{i}": gaussian(64, 128, i) for i in range(3)}
    for name in ("t0", "t2"):
        model[name][:, ::40] = 1 + 0.01 * model[name][:, ::40]
    (line,), tensors = run(model, "--weights-only", "--format", "int4-g32", "--max-error", "1")
    assert "nearly constant columns" in line
    assert "of 2 such tensors" in line
    assert [tensor["name"] for tensor in tensors if "remark" in tensor] == ["t0", "t2"]


@needs_cuda
def test_remarks_on_kernels_count_tensors_and_name_the_largest():
    model = {"a": gaussian(16, 64), "b": gaussian(32, 64), "c": gaussian(16, 64, 1)}
    fp8 = ("--format", "fp8-e4m3", "--activations", "fp8", "--max-error", "1")
    (line,), _ = run(model, *ONE_KERNEL, "--batch", "1,4", *fp8)
    assert line.startswith("warning: b on sm_80: ")
    assert "the largest of 3 such tensors" in line
