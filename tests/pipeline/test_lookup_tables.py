"""Embedding tables that a model only looks up get kernels, but no search."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import save_file
from support.helpers import gaussian, report, tool

TOKENS, POSITIONS, LAYER = (96, 32), (80, 32), (64, 32)


def searched_shapes(extra=(), architecture=None, options=()):
    shapes = {"model.embed_tokens.weight": TOKENS, "wpe.weight": POSITIONS, "fc.weight": LAYER}
    tensors = {name: gaussian(*shape) for name, shape in {**shapes, **dict(extra)}.items()}
    Path("model").mkdir()
    save_file(tensors, "model/model.safetensors")
    if architecture:
        Path("model/config.json").write_text(json.dumps({"architectures": [architecture]}))
    tool("gen", "model", "--format", "int8", "--batch", "1", "--effort", "quick", *options)
    tool("run", "model.opscope", "--verify")
    searches = report("cache", "list")["searches"]
    return {(search["rows"], search["cols"]) for search in searches if search["effort"] == "quick"}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"architecture": "LlamaForCausalLM"}, {TOKENS, LAYER}),
        ({"architecture": "BertModel"}, {LAYER}),
        ({"extra": {"lm_head.weight": (48, 32)}}, {(48, 32), LAYER}),
        ({"options": ("--name", "wpe.weight")}, {POSITIONS}),
    ],
)
def test_only_what_is_multiplied_is_searched(case, expected):
    assert searched_shapes(**case) == expected
