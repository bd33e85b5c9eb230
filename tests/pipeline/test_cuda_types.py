"""On CUDA, the type of X and Y follows the checkpoint."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save_file
from support.gpus import ONE_KERNEL, kernels, needs_cuda
from support.helpers import error, gaussian, multiply, product, report, tool, write_bin

pytestmark = needs_cuda
W = 0.02 * gaussian(32, 64)
LARGE_X = gaussian(2, 64, seed=1) + 1e5 * (np.arange(64) == 3).astype(np.float32)
f16, f32 = np.float16, np.float32


def plain(dtype, name="a"):
    return {f"{name}.weight": W.astype(dtype)}


def quantized(scale_type):
    codes = np.rint(W / 0.001).astype(np.int8)
    return {"a.weight": codes, "a.weight_scale": np.full((32, 1), 0.001, scale_type)}


def norm(dtype):
    return {"norm.weight": np.ones(64, dtype)}


def save(tensors, config=None):
    Path("m").mkdir(exist_ok=True)
    save_file(tensors, "m/model.safetensors")
    if config:
        Path("m/config.json").write_text(json.dumps(config))
    return "m"


def chosen_type(source, *options):
    """Without tuning anything."""
    common = ("--tensor", source, "--target", "cuda", "--weights-only", "-o", "weights")
    return report("gen", *common, *options)["tensors"][0]["io_type"]


CHECKPOINTS = {
    "bf16 tensors": (plain(bfloat16), None, "bf16"),
    "f16 tensors": (plain(f16), None, "f16"),
    "f32 tensors": (plain(f32), None, "f32"),
    "f16 with f32 norms": (plain(f16) | norm(f32), None, "f16"),
    "f16 with an f32 layer": (plain(f16) | plain(f32, "b"), {"dtype": "float16"}, "f32"),
    "f16 with a bf16 layer": (plain(f16) | plain(bfloat16, "b"), None, "bf16"),
    "bf16 under an f16 config": (plain(bfloat16), {"dtype": "float16"}, "bf16"),
    "bf16 under an f32 config": (plain(bfloat16), {"dtype": "float32"}, "f32"),
    "f32 under a bf16 config": (plain(f32), {"dtype": "bfloat16"}, "bf16"),
    "f16 scales": (quantized(f16), None, "f16"),
    "bf16 scales": (quantized(bfloat16), None, "bf16"),
    "f32 scales say nothing": (quantized(f32), None, "f32"),
    "f32 scales, f16 config": (quantized(f32), {"torch_dtype": "float16"}, "f16"),
    "f16 scales, bf16 norms": (quantized(f16) | norm(bfloat16), None, "bf16"),
    "f16 scales, bf16 config": (quantized(f16), {"torch_dtype": "torch.bfloat16"}, "bf16"),
    "a part's config": (quantized(f16), {"text_config": {"dtype": "bfloat16"}}, "bf16"),
    "a part's part": (plain(f16), {"thinker": {"text_config": {"dtype": "bfloat16"}}}, "bf16"),
    "a null in the config": (plain(f16), {"dtype": None, "text_config": 3}, "f16"),
}


@pytest.mark.parametrize("case", CHECKPOINTS)
def test_the_default_follows_the_whole_checkpoint(case):
    tensors, config, wanted = CHECKPOINTS[case]
    assert chosen_type(save(tensors, config), "--name", "a.weight") == wanted


def test_a_lone_matrix_stays_f16_unless_it_is_bf16():
    np.save("w.npy", W)
    W.astype(bfloat16).tofile("w.raw")
    assert chosen_type("w.npy") == chosen_type(write_bin("w.bin", W)) == "f16"
    assert chosen_type("w.raw", "--shape", "32x64", "--dtype", "bf16") == "bf16"


def test_a_lone_matrix_that_was_widened_from_bf16_is_known_by_its_values():
    widened = W.astype(bfloat16).astype(f32)
    np.save("w.npy", widened)
    assert chosen_type("w.npy") == chosen_type(write_bin("w.bin", widened)) == "bf16"
    integers = np.arange(W.size, dtype=f32).reshape(W.shape) % 256
    for other in (W.astype(f16).astype(f32), integers, integers / 64, np.sign(W), 0 * W):
        np.save("w.npy", other)
        assert chosen_type("w.npy") == "f16"


@pytest.mark.parametrize(("kind", "wanted"), [("Q8_0", "f32"), ("F16", "f32"), ("BF16", "bf16")])
def test_gguf_is_never_f16(kind, wanted):
    writer, kind = gguf.GGUFWriter("m.gguf", "llama"), gguf.GGMLQuantizationType[kind]
    writer.add_tensor("blk.0.attn_q.weight", gguf.quants.quantize(W, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert chosen_type("m.gguf") == wanted


@pytest.mark.parametrize(
    ("dtype", "arch", "wanted"),
    [(bfloat16, "sm_80", "bf16"), (bfloat16, "sm_75", "bf16"), (f32, "sm_80", "f32")],
)
def test_large_activations_do_not_overflow(dtype, arch, wanted):
    options = ("--target", "cuda", "--arch", arch, "--batch", "4", "--time-limit", "0")
    done = tool("gen", "--tensor", save(plain(dtype)), *options, "-o", "w.opscope")
    assert f"On CUDA, X and Y are {wanted}." in done.stdout
    assert error(multiply(LARGE_X), product(LARGE_X, W)) < 0.03


def test_a_new_config_or_option_changes_the_bundle_and_drifts_from_the_lock():
    options = ("--tensor", save(plain(f16)), *ONE_KERNEL, "--lock", "m.lock")
    assert kernels(report("gen", *options))[0]["io_type"] == chosen_type("m") == "f16"
    save(plain(f16), {"dtype": "bfloat16"})
    assert "io_type was f16, and is bf16" in tool("gen", *options, "--locked", status=1).stderr
    assert kernels(report("gen", *options, "--locked", "--io-type", "f16"))[0]["io_type"] == "f16"
    assert kernels(report("gen", *options))[0]["io_type"] == chosen_type("m") == "bf16"


def test_weights_alone_get_their_model_s_type_from_a_library():
    options = ("--tensor", save(plain(bfloat16)), *ONE_KERNEL)
    tool("gen", *options, "--io-type", "f16", "-o", "half")
    assert chosen_type("m", "--kernels", "half") == "bf16"
    np.save("x.npy", LARGE_X)
    call = ("run", "weights", "--input", "x.npy", "--output", "y.npy", "--kernels")
    assert "with that type of X" in tool(*call, "half", status=3).stderr
    tool("run", "weights", "--verify", "--kernels", "half", "--io-type", "f16")

    tool("gen", *options)
    tool("cache", "export", "-o", "both")
    tool(*call, "both")
    assert error(np.load("y.npy"), product(LARGE_X, W)) < 0.03
