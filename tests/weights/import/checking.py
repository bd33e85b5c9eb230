"""Writes small checkpoints as their formats define them, and checks what is made of them."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from support.helpers import BRIEF, decode, error, report, tool

MODEL = "model.safetensors"


def save(tensors, header=None, **configs):
    """Each config is written as NAME.json, and a header's values as JSON unless they are text."""
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in (header or {}).items()}
    save_file({name: np.array(tensor, order="C") for name, tensor in tensors.items()}, MODEL, texts)
    for name, config in configs.items():
        Path(f"{name}.json").write_text(json.dumps(config))


def assert_holds(matrices, *arguments, path=MODEL):
    """Those layers and no others, each to f32's precision. No kernel is needed for that."""
    options = ("-o", "w.opscope", "--weights-only", "--format", "f32", *BRIEF, *arguments)
    assert {
        tensor["name"] for tensor in report("gen", "--tensor", path, *options)["tensors"]
    } == set(matrices)
    for name, expected in matrices.items():
        actual = decode("--name", name)
        assert actual.shape == expected.shape, name
        assert error(actual, expected) < 1e-6, name


def taken(*arguments, path=MODEL):
    return {tensor["name"] for tensor in report("probe", path, *arguments)["tensors"]}


def refusal(*arguments, path=MODEL):
    return tool("probe", path, *arguments, status=2).stderr
