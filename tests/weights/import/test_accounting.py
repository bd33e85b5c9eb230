"""A layer is taken only if every tensor and setting that goes with it is accounted for."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from checking import MODEL, assert_holds, refusal, save, taken
from safetensors.numpy import save_file
from support.helpers import gaussian

CODES = np.random.default_rng(0).integers(-127, 128, (32, 64)).astype(np.int8)
SCALES = np.linspace(0.01, 0.02, 32, dtype=np.float32)[:, None]
FP8 = gaussian(32, 64).astype(ml_dtypes.float8_e4m3fn)
HALF = np.float32(0.5)
ONES = np.ones(64, np.float32)
LAYERS = {
    "int8": {"a.weight": CODES, "a.weight_scale": SCALES},
    "fp8": {"a.weight": FP8, "a.weight_scale": HALF},
    "bare fp8": {"a.weight": FP8},
    "gptq": {
        "a.qweight": np.ones((8, 32), np.int32),
        "a.qzeros": np.full((1, 4), 0x77777777, np.int32),
        "a.scales": np.ones((1, 32), np.float16),
    },
    "llm.int8": {"a.weight": CODES, "a.SCB": SCALES[:, 0]},
    "integers": {"a.weight": CODES},
    "floats": {"a.weight": gaussian(32, 64)},
}
QUANTIZED = [kind for kind in LAYERS if kind != "floats"]


@pytest.mark.parametrize("kind", QUANTIZED)
@pytest.mark.parametrize("extra", ["a.novel", "a.correction.weight"])
def test_a_tensor_beside_codes_must_be_known(kind, extra):
    save(LAYERS[kind] | {"a.bias": SCALES[:, 0], "ab.novel": ONES})
    assert taken() == {"a.weight"}
    save(LAYERS[kind] | {extra: ONES})
    assert f"a.weight: {extra} beside it is not understood" in refusal()
    assert taken("--disregard", extra) == {"a.weight"}


def test_a_tensor_beside_a_stack_must_be_known():
    stack = {"experts.up": np.stack([FP8, FP8]), "experts.up_scale": np.ones(2, np.float32)}
    save(stack | {"experts.up_bias": gaussian(2, 32), "experts.up_activation_scale": ONES[:2]})
    assert taken() == {"experts.up.0", "experts.up.1"}
    save(stack | {"experts.up_shift": ONES})
    assert "experts.up.1: experts.up_shift beside it" in refusal("--name", "*.1")


@pytest.mark.parametrize(
    "extra",
    ["pre_quant_scale", "input_quantizer._pre_quant_scale", "smooth_factor", "input_scale", "SU",
     "rotation", "had_K", "R4_output.weight", "scale_weight"],
)  # fmt: skip
def test_floats_are_refused_only_beside_what_changes_them(extra):
    save(LAYERS["floats"] | {"a.novel": ONES, "a.weight_scale": SCALES, "a.input_scale": HALF})
    assert taken() == {"a.weight"}
    save(LAYERS["floats"] | {"a.R1_weight_input.weight": ONES})
    assert taken() == {"a.weight"}
    save(LAYERS["floats"] | {f"a.{extra}": 2 * ONES})
    assert f"a.{extra}" in refusal()


@pytest.mark.parametrize("codes", [CODES, FP8])
def test_codes_that_were_widened_to_floats_are_not_weights(codes):
    save({"a.weight": codes.astype(ml_dtypes.bfloat16), "a.weight_scale": SCALES})
    assert "a.weight_scale beside it" in refusal()


def scheme(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": weights}}}


@pytest.mark.parametrize(
    ("kind", "config", "key"),
    [
        ("gptq", {"quant_method": "gptq", "novel": 2}, "novel=2"),
        ("gptq", {"pack_dtype": "int16"}, "pack_dtype=int16"),
        ("gptq", {"dynamic": {"+:a/b": {"bits": 4, "novel": True}}}, "dynamic/+:a|b/novel=true"),
        ("gptq", {"method": "paroquant"}, "method=paroquant"),
        ("int8", {"bits": 4}, "bits=4"),
        ("int8", {"quant_method": "gptq"}, "quant_method=gptq"),
        ("int8", scheme(num_bits=8, order="tiled"), "config_groups/g/weights/order=tiled"),
        ("int8", scheme(strategy="novel"), "config_groups/g/weights/strategy=novel"),
        ("int8", scheme() | {"format": "novel"}, "format=novel"),
        ("fp8", {"quant_method": "fp8", "scale_fmt": "log"}, "scale_fmt=log"),
        ("fp8", {"quant_method": "fp8", "swizzle": [128, 4]}, "swizzle"),
        ("llm.int8", {"quant_method": "bitsandbytes", "sym": True}, "sym=true"),
        ("floats", {"quant_method": "fp8", "r4": True}, "r4=true"),
    ],
)
@pytest.mark.parametrize("place", ["config", "half", "quantize_config"])
def test_a_key_of_a_quantization_config_must_be_known(kind, config, key, place):
    whole = {"quantization_config": config}
    files = {
        "config": {"config": whole},
        "half": {"config": {"llm_config": whole}},
        "quantize_config": {"config": {"quantization_config": {}}, "quantize_config": config},
    }
    save(LAYERS[kind], **files[place])
    assert f"a.weight: {key} in its quantization config is not understood" in refusal()
    assert taken("--disregard", key.split("=")[0]) == {"a.weight"}


@pytest.mark.parametrize("key", ["quantization_bit", "weight_bits", "quant_layout", "packed"])
def test_a_key_about_storage_elsewhere_must_be_known(key):
    for header, config, source in (None, {key: 3}, "config.json"), ({key: "3"}, {}, "its header"):
        save(LAYERS["int8"], header, config=config)
        assert f"{key}=3 in {source}" in refusal()
        save(LAYERS["floats"], header, config=config)
        assert taken() == {"a.weight"}


def test_keys_that_are_off_or_about_other_things_are_harmless():
    off = {"novel": None, "other": False, "transform_config": {}, "rotation": None}
    config = {"quantization_config": scheme() | off, "quantization_bit": 0, "num_quantizers": 8}
    config |= {"label2id": {"rotation": 1, "quantity": 2}, "rotary_pct": 0.5, "rope_rotate": 1}
    save(LAYERS["int8"], {"format": "pt", "quantized_by": "me", "rotated": "False"}, config=config)
    assert taken() == {"a.weight"}


AUTO_ROUND = {"act_bits": 16, "act_data_type": "int", "act_dynamic": True, "act_group_size": 128}


@pytest.mark.parametrize(
    "config",
    [
        {"quantization_config": {"quant_method": "gptq", "pack_impl": "cpu"}},
        {"quantization_config": AUTO_ROUND | {"act_sym": True, "static_kv_dtype": "fp8"}},
        {"quantization_config": {"bits": 4}, "use_cache_quantization": True},
        {"thinker_config": {"text_config": {"quantization_config": {"bits": 4}}}},
    ],
)
def test_what_gptqs_writers_add_is_harmless(config):
    save(LAYERS["gptq"], config=config)
    assert taken() == {"a.weight"}


def test_the_config_of_a_part_of_a_part_counts():
    part = {"text_config": {"quantization_config": {"novel": 1}}}
    save(LAYERS["gptq"], config={"thinker_config": part})
    assert "novel=1 in its quantization config" in refusal()


@pytest.mark.parametrize("codes", [CODES, FP8])
@pytest.mark.parametrize(
    ("name", "scales"), [("w", "scales"), ("w", "w_scales"), ("a/w", "a/scale")]
)
def test_codes_by_any_name_are_not_taken_without_their_scales(codes, name, scales):
    save({name: codes, scales: SCALES[:, 0]})
    assert f" {scales} " in refusal()
    save({name: codes, "logit_scale": HALF, "b/scale": ONES})
    assert taken() == {name}


def test_codes_need_a_config_that_can_be_read():
    save(LAYERS["int8"])
    Path("config.json").write_text('{"quantization_bit": 4')
    assert "cannot be read: config.json: not valid JSON" in refusal()


def test_codes_whose_scales_are_elsewhere_are_neither_taken_nor_skipped():
    save({"a.weight": CODES, "b.weight": gaussian(4, 4)}, config={"quantization_config": scheme()})
    assert "a.weight: it holds a quantizer's codes" in refusal()
    assert taken("--exclude", "a.*") == {"b.weight"}


def test_a_row_of_scales_for_the_outputs_is_not_taken_for_groups():
    save({"a.weight": CODES[:4], "a.weight_scale": SCALES[:4].T})
    assert "does not fit" in refusal()


def test_bytes_must_be_as_narrow_as_their_config_says():
    config = {"quantization_config": scheme(num_bits=4)}
    save(LAYERS["int8"], config=config)
    assert "says 4 bits and its bytes hold more" in refusal()
    save(LAYERS["int8"] | {"a.weight": CODES >> 4})
    assert_holds({"a.weight": (CODES >> 4) * SCALES})


@pytest.mark.parametrize("bits", [4, 8])
def test_chatglm(bits):
    codes = CODES >> (8 - bits)
    stored = (codes[:, 0::2] << 4 | codes[:, 1::2] & 15) if bits == 4 else codes
    name = "self_attention.query_key_value.weight"
    tensors = {name: stored, f"{name}_scale": SCALES[:, 0]}
    save(tensors)
    assert "looks like ChatGLM" in refusal()
    save(tensors, config={"model_type": "chatglm", "quantization_bit": bits})
    assert_holds({name: codes * SCALES})
    save(tensors, config={"model_type": "other", "quantization_bit": 4})
    assert "only in ChatGLM's layout" in refusal()


def transforms(location, **place):
    apply = [{"targets": ["Linear"], "location": location} | place]
    return {"quantization_config": {"transform_config": {"config_groups": {"r": {"apply": apply}}}}}


PAIR = {"mlp.up_proj.weight": gaussian(32, 64), "mlp.down_proj.weight": gaussian(64, 32)}


@pytest.mark.parametrize(
    ("config", "rotated"),
    [
        (transforms("input"), "up down"),
        (transforms("output", targets=["re:.*up_proj$"]), "up"),
        (transforms("novel", targets="mlp.down_proj"), "down"),
        (transforms("input", ignore=["mlp.up_proj"]), "down"),
        (transforms("input", targets=["another.name"]), "up down"),
        (transforms("weight_input"), ""),
        (transforms("k_cache"), ""),
        ({"quantization_config": {"rotation": "hadamard"}}, "down"),
        ({"quantization_config": {"rotation": "novel"}}, "up down"),
        ({"quantization_config": {"meta": {"hadamard_size": 32}}}, "up down"),
        ({"text_config": {"online_hadamard": True}}, "up down"),
        ({"input_transform": "hadamard"}, "up down"),
        ({"quantization_config": {"meta": {"preprocessing": "random_hadamard"}}}, "up down"),
        ({"_name_or_path": "a/b-SpinQuant", "rotation_representation": "6d"}, ""),
        ({"action_head": {"use_rotation": True}, "random_rotation_angle": 5}, ""),
    ],
)
def test_a_config_that_declares_rotations(config, rotated):
    save(PAIR, config=config)
    for name in PAIR:
        if name.removeprefix("mlp.").split("_")[0] in rotated:
            assert "declares a rotation" in refusal("--name", name)
        else:
            assert taken("--name", name) == {name}
    assert taken("--disregard", "*") == set(PAIR)


def test_a_header_or_a_tensor_that_declares_a_rotation():
    save(PAIR, {"quarot": "true"})
    assert "quarot=true in its header declares a rotation" in refusal()
    save(PAIR | {"mlp.hadamard_signs": ONES, "head.weight": gaussian(4, 4)})
    assert "mlp.hadamard_signs declares a rotation" in refusal()
    assert taken("--exclude", "mlp.*") == {"head.weight"}
    save(LAYERS["int8"] | {"rotation": ONES})
    assert "rotation declares a rotation" in refusal()
    save(LAYERS["floats"] | {"rotation": ONES})
    assert taken() == {"a.weight"}


def save_comfy(tensors, description, place):
    if place == "tensor":
        save(tensors | {"a.comfy_quant": np.frombuffer(json.dumps(description).encode(), "u1")})
    else:
        layers = {"format_version": "1.0", "layers": {"a": description}}
        save(tensors, {"_quantization_metadata": layers})


@pytest.mark.parametrize("place", ["tensor", "header"])
@pytest.mark.parametrize(
    ("codes", "scale", "description"),
    [
        (FP8, HALF, {"format": "float8_e4m3fn", "full_precision_matrix_mult": True}),
        (FP8.astype(ml_dtypes.float8_e5m2), HALF, {"format": "float8_e5m2"}),
        (CODES, HALF, {"format": "int8_tensorwise"}),
        (CODES, SCALES, {"format": "int8_tensorwise", "convrot": False, "per_row": True}),
    ],
)
def test_comfyuis_plain_formats(codes, scale, description, place):
    tensors = {"a.weight": codes, "a.weight_scale": scale, "a.input_scale": HALF}
    save_comfy(tensors, description, place)
    assert_holds({"a.weight": codes.astype(np.float32) * scale})


@pytest.mark.parametrize("place", ["tensor", "header"])
@pytest.mark.parametrize(
    ("tensors", "description", "words"),
    [
        (LAYERS["fp8"], {"format": "mxfp8"}, "'mxfp8'"),
        (LAYERS["int8"] | {"a.weight_scale_2": HALF}, {"format": "nvfp4"}, "'nvfp4'"),
        (LAYERS["integers"], {"format": "asym_w4a8_int8"}, "'asym_w4a8_int8'"),
        (LAYERS["int8"], {"format": "int8_tensorwise", "convrot": True}, "convrot=true"),
        (LAYERS["int8"], {"params": {"convrot": True}}, "params/convrot=true"),
        (LAYERS["floats"], {"convrot": True}, "convrot=true"),
        (LAYERS["int8"], {"format": "int8_tensorwise", "tiled": True}, "tiled=true"),
        (LAYERS["int8"], {"format": "float8_e4m3fn"}, "are not those"),
        (LAYERS["bare fp8"], {"format": "float8_e4m3fn"}, "are not those"),
    ],
)
def test_comfyuis_other_formats(tensors, description, words, place):
    save_comfy(tensors, description, place)
    assert words in refusal()


def test_comfyuis_older_scaled_fp8():
    """Its scale multiplies even a layer that was left as floats."""
    marker = {"scaled_fp8": np.zeros(0, FP8.dtype)}
    scaled = {"a.weight": FP8, "a.scale_weight": HALF, "a.scale_input": HALF}
    save(marker | scaled | {"b.weight": gaussian(32, 64), "b.scale_weight": HALF})
    assert_holds({"a.weight": FP8.astype(np.float32) / 2, "b.weight": gaussian(32, 64) / 2})


def test_the_header_of_every_shard_counts():
    shards = {"a.weight": "1.safetensors", "a.weight_scale": "2.safetensors"}
    for (name, shard), layers in zip(shards.items(), ({}, {"a": "mxfp8"}), strict=True):
        header = {
            "_quantization_metadata": json.dumps({"layers": layers or {"a": "float8_e4m3fn"}})
        }
        save_file({name: np.array(LAYERS["fp8"][name])}, shard, header)
    Path(f"{MODEL}.index.json").write_text(json.dumps({"weight_map": shards}))
    assert "_quantization_metadata of another shard" in refusal(path=".")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_scipys_sparse_matrices(layout):
    scipy.sparse.save_npz("w.npz", scipy.sparse.coo_array(np.eye(8, k=1)).asformat(layout))
    assert "SciPy sparse matrix; save it dense" in refusal(path="w.npz")
