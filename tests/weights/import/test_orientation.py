"""Matrices that are stored K x N."""

from pathlib import Path

import numpy as np
import pytest
from checking import assert_holds, refusal, save
from support.helpers import gaussian

W = gaussian(32, 64)
SQUARE = gaussian(32, 32, 1)


@pytest.mark.parametrize("path", ["model.safetensors", "w.npz"])
def test_kernels_of_flax_and_keras(path):
    names = ("kernel", "a.kernel", "a/b/kernel", "dense/kernel:0", "c.kernel.value")
    names += ("d/kernel/.ATTRIBUTES/VARIABLE_VALUE", "e/kernel/.value", "f/kernel/raw_value")
    names += ("['params']['g']['kernel']", "h:kernel", "params_Dense_0_kernel")
    stored = dict.fromkeys((*names, "lstm/recurrent_kernel:0"), SQUARE.T)
    expected = dict.fromkeys(stored, SQUARE)
    stored |= {"conv/kernel": W.T[None, None], "experts/kernel": np.stack([W.T, -W.T])}
    expected |= {"conv/kernel": W, "experts/kernel.0": W, "experts/kernel.1": -W}
    untouched = {"embed/embedding": W, "blur_kernel": W, "kernel.weight": W}
    stored |= untouched | {"window/kernel": gaussian(3, 3)[..., None, None]}
    save(stored)
    np.savez("w.npz", **stored)
    assert_holds(expected | untouched, path=path)


def test_transpose_says_of_a_kernel_what_is_known_already():
    save({"a.kernel": W.T, "a.other": W.T})
    assert_holds({"a.kernel": W, "a.other": W}, "--transpose")


def test_a_files_name_says_nothing():
    np.save("kernel.npy", W)
    assert_holds({"kernel": W}, path=Path("kernel.npy"))


def test_keras_divides_by_its_scales_so_they_are_not_taken():
    save({"a/kernel": np.ones((32, 32), np.int8), "a/kernel_scale": SQUARE[0]})
    assert "quantized kernels" in refusal()
    save({"a/quantized_kernel": np.ones((32, 32), np.uint8), "a/kernel_scale": SQUARE})
    assert "a/kernel_scale shows it to be in an unknown quantizer's layout" in refusal()


@pytest.mark.parametrize("spelling", ["h/{}/kernel", "h/{}/weight:0"])
def test_gpt2_in_flax_and_tensorflow(spelling):
    """Flax's port turns GPT-2's layers once more, so that its kernels are N x K."""
    expected = {spelling.format("c_attn"): gaussian(96, 32), spelling.format("c_proj"): SQUARE}
    save({name: matrix if "kernel" in name else matrix.T for name, matrix in expected.items()})
    assert_holds(expected)


def test_a_bias_tells_gpt2s_layers_where_nothing_else_does():
    save({"mlp.c_fc.weight": W.T, "mlp.c_fc.bias": W[:, 0], "attn.c_proj.weight": SQUARE.T})
    assert_holds({"mlp.c_fc.weight": W, "attn.c_proj.weight": SQUARE})


@pytest.mark.parametrize(
    ("config", "is_turned"),
    [
        ({"model_type": "gpt_oss"}, True),
        ({"text_config": {"model_type": "llama4_text"}}, True),
        ({"model_type": "qwen3_moe"}, False),
    ],
)
def test_square_experts_follow_the_kind_of_model(config, is_turned):
    stack = np.stack([SQUARE, 2 * SQUARE])
    save({"experts.down_proj": stack.swapaxes(1, 2) if is_turned else stack}, config=config)
    assert_holds({f"experts.down_proj.{i}": matrix for i, matrix in enumerate(stack)})


def test_shapes_count_for_more_than_the_kind_of_model():
    config = {"model_type": "qwen3_vl_moe", "hidden_size": 32}
    save({"experts.down_proj": W[None]}, config=config)
    assert_holds({"experts.down_proj.0": W})
