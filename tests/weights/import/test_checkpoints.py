"""Imports quantized checkpoints that their own libraries wrote, and then spoilt copies of them."""

import json
import os
import re
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from support.helpers import (
    BRIEF,
    data,
    decode,
    error,
    gaussian,
    multiply,
    product,
    read_bin,
    report,
    run,
    tool,
)
from support.layers import assert_layers

ONLY_LAYERS = ("--exclude", "*embed_tokens.weight", "--exclude", "lm_head.weight")
EXACT, F32, BF16 = 0, 2**-22, 2**-8


@pytest.fixture(scope="session")
def written(tmp_path_factory, run_folder):
    """The folder of all cases, which pytest's workers share."""
    folder = run_folder / "checkpoints"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            work = tmp_path_factory.mktemp("writing")
            eager = os.environ | {"TORCH_COMPILE_DISABLE": "1", "OMP_NUM_THREADS": "1"}
            run(sys.executable, Path(__file__).with_name("write.py"), cwd=work, env=eager)
            work.rename(folder)
    return folder


@pytest.fixture
def convert(written):
    """Writes w.opscope, and gives each layer's format. Cases share compiled kernels."""

    def call(path, *arguments):
        options = (*BRIEF, "--cache-dir", written / "cache", "-o", "w.opscope", *arguments)
        return {
            tensor["name"]: tensor["format"]
            for tensor in report("gen", "--tensor", path, *options)["tensors"]
        }

    return call


# Each case's formats, by a part of the layer's name, and how far a value may be from the library's.
# F32 is two last places, where the library multiplies in another order. BF16 is half of one, where
# it gives nothing but bf16.
WIDTHS = {f"bits{bits}": f"int{bits}-g32z" for bits in (2, 3, 4, 8)}
CASES = {
    "gptq": (
        WIDTHS
        | {"symmetric": "int4-g32", "mislabelled": "int4-g32", "whole_row": "int4z"}
        | {"uneven": "int4-g48z", "": "int4-g64z"},
        EXACT,
    ),
    "gptq_configured": ({"": "int4-g32"}, EXACT),
    "awq_configured": ({"": "int4-g32z"}, EXACT),
    "fp8_configured": ({"": "fp8-e4m3-b128"}, EXACT),
    "gptqmodel_fp8": ({"": "fp8-e4m3"}, F32),
    "gptq_v2": (WIDTHS, EXACT),
    "gptq_wrapped": (WIDTHS, EXACT),
    "awq": ({"groups": "int4-g32z", "symmetric": "int4-g32", "whole_row": "int4z"}, EXACT),
    "awq_gemv": ({"": "int4-g32z"}, EXACT),
    "pack_quantized": (
        {"asymmetric": "int4-g32z", "bits3": "int3-g32z", "f32_scales": "int4-g80"}
        | {"channel": "int4z", "tensor": "int4z", "bits8": "int8", "": "int4-g32"},
        EXACT,
    ),
    "pack_quantized_old": ({"bits3": "int3-g32z", "": "int4-g32z"}, EXACT),
    "compressed_model": ({"": "int4-g32z"}, EXACT),
    "int8": ({"asymmetric": "int8-g32z", "": "int8"}, EXACT),
    "float_quantized": (
        {
            "channel": "fp8-e4m3",
            "tensor": "fp8-e4m3-tensor",
            "group": "fp8-e4m3-g32",
            "mx": "mx-e4m3",
        },
        EXACT,
    ),
    "sparse": (
        {"bf16": "sparse24-bf16", "int8": "sparse24-int8-g32", "fp8": "sparse24-fp8-e4m3"},
        EXACT,
    ),
    "nvfp4": ({"": "lut4-g16"}, BF16),
    "mxfp4": ({"": "mx-e2m1"}, EXACT),
    "gpt_oss": ({"": "mx-e2m1"}, EXACT),
    "fp8": (
        {"blocks": "fp8-e4m3-b128", "ue8m0": "fp8-e4m3-b128"}
        | {"e5m2": "fp8-e5m2-tensor", "": "fp8-e4m3-tensor"},
        EXACT,
    ),
    "fp8_edges": ({"": "fp8-e4m3-b128"}, EXACT),
    "fp8_odd_blocks": ({"": "fp8-e4m3-g96"}, EXACT),
    "fp8_experts": ({"down_proj": "fp8-e4m3", "": "fp8-e4m3-b128"}, EXACT),
    "fp8_turned_experts": ({"down_proj": "fp8-e4m3", "": "fp8-e4m3-b128"}, EXACT),
    "bitsandbytes": ({"straddling": "lut4-g32", "": "lut4-g64"}, EXACT),
    "nf4_model": ({"": "lut4-g64"}, EXACT),
    "llm_int8_model": ({"": "int8"}, F32),
    "bitlinear": ({"": "ternary"}, F32),
    "autobitlinear": ({"": "ternary"}, EXACT),
    "bitnet_unpacked": ({"": "ternary"}, EXACT),
    "bitnet_online": ({"": "ternary"}, EXACT),
    "lora_patterns": ({"k_proj": "lowrank-6", "": "lowrank-4"}, F32),
    "rslora": ({"": "lowrank-4"}, F32),
    "lora_kinds": ({"": "lowrank-4"}, F32),
}


def check_layer(name, expected, tolerance):
    # A product's terms cancel, so its last place is that of its largest value.
    slack = tolerance * np.abs(expected).max() if name.endswith(".lora") else 0
    np.testing.assert_allclose(decode("--name", name), expected, tolerance, slack, err_msg=name)
    x = gaussian(4, expected.shape[1])
    assert error(multiply(x, "--name", name), product(x, expected)) < 0.012, name  # X may be int8


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_decodes_as_its_library_does(written, convert, case):
    formats, tolerance = CASES[case]
    matrices = np.load(written / f"{case}.npz")
    left_as_floats = ("--exclude", "*.mlp.*") if case == "bitnet_online" else ()
    assert convert(written / case, *ONLY_LAYERS, *left_as_floats) == {
        name: next(format_name for part, format_name in formats.items() if part in name)
        for name in matrices
    }
    for name, expected in matrices.items():
        check_layer(name, expected, tolerance)


ROUNDED = {"q_proj": 2, "k_proj": 3, "v_proj": 5, "o_proj": 6, "up_proj": 7, "gate": 8, "": 4}
# Whole models, whose many formats and shapes would take long to compile.
MODELS = {
    "modelopt_fp8": {"": "fp8-e4m3-tensor"},
    "modelopt_fp8_rows": {"": "fp8-e4m3"},
    "modelopt_fp8_blocks": {"": "fp8-e4m3-b128"},
    "modelopt_nvfp4": {"": "lut4-g16"},
    "modelopt_mixed": {"self_attn": "fp8-e4m3-tensor", "": "lut4-g16"},
    "auto_round": {part: f"int{bits}-g32" for part, bits in ROUNDED.items()},
    "auto_round_asymmetric": {part: f"int{bits}-g32z" for part, bits in ROUNDED.items()}
    | {"gate": "int8-g32"},  # which it keeps symmetric
    "auto_round_gptq": {"": "int4-g32z"},
    "auto_round_awq": {"": "int4-g32z"},
    "mlx": {"q_proj": "int8-g32z", "k_proj": "int2z", "v_proj": "int3-g64z", "o_proj": "int5-g32z"}
    | {"up_proj": "int6-g64z", "gate_proj": "int2-g32z", "": "int4-g64z"},
    "mlx_f16": {"": "int4-g64z"},
    "mlx_floats": {"q_proj": "mx-e4m3", "k_proj": "lut4-g16", "up_proj": "lut4-g16", "": "mx-e2m1"},
}


@pytest.mark.full
@pytest.mark.parametrize("case", MODELS)
def test_a_model_is_kept_exactly(written, convert, case):
    matrices = dict(np.load(written / f"{case}.npz"))
    found = assert_layers(written / case, matrices, *ONLY_LAYERS)
    for name, tensor in found.items():
        assert tensor["kept"]
        assert tensor["format"] == next(v for part, v in MODELS[case].items() if part in name)
    name = "model.layers.0.self_attn.q_proj.weight"
    convert(written / case, "--name", name)
    check_layer(name, matrices[name], EXACT)


@pytest.mark.full
def test_online_bitnet_leaves_embeddings_and_listed_modules_alone(written):
    tensors = report("probe", written / "bitnet_online")["tensors"]
    assert len(tensors) == 9
    ternary = {tensor["name"] for tensor in tensors if tensor["format"] == "ternary"}
    assert ternary == set(np.load(written / "bitnet_online.npz"))


@pytest.mark.full
@pytest.mark.parametrize("case", ["gptq_large", "awq_large"])
def test_a_bundle_is_as_small_as_its_checkpoint(written, convert, case):
    assert convert(written / case) == {"a.weight": "int4-g128z"}
    check_layer("a.weight", np.load(written / f"{case}.npz")["a.weight"], EXACT)
    size = Path("w.opscope/weights.opw").stat().st_size
    assert size < 1.15 * (written / case / "model.safetensors").stat().st_size


@pytest.mark.full
@pytest.mark.parametrize("case", ["weight_norm", "rotation_fused", "pissa_converted"])
def test_floats_are_what_their_library_computes_with(written, convert, case):
    matrices = np.load(written / f"{case}.npz")
    assert set(convert(written / case, *ONLY_LAYERS, "--format", "f32")) == set(matrices)
    for name, expected in matrices.items():
        assert error(decode("--name", name), expected) < 1e-5, name


@pytest.mark.full
def test_only_the_rotated_layers_are_refused(written):
    found = report("probe", written / "rotation_online", *ONLY_LAYERS, "--exclude", "*.down_proj.*")
    assert len(found["tensors"]) == 6


@pytest.mark.full
def test_gptq_with_no_config_needs_its_format_unless_it_is_symmetric(written, convert):
    shutil.copy(written / "gptq/model.safetensors", ".")
    for name in "symmetric.weight", "mislabelled.weight":
        convert(".", "--name", name)
        check_layer(name, np.load(written / "gptq.npz")[name], EXACT)
    name = "bits4.weight"
    for case in "gptq_v2", "gptq":
        shutil.copy(written / case / "model.safetensors", ".")
        assert "--gptq-format" in refusal(".", "--name", name)
        convert(".", "--name", name, "--gptq-format", case)
        check_layer(name, np.load(written / f"{case}.npz")[name], EXACT)
    right = decode()
    convert(".", "--name", name, "--gptq-format", "gptq_v2")
    assert error(decode(), right) > 0.05  # so the bundle was not taken for up to date


@pytest.mark.full
def test_a_trained_adapter_needs_its_config_for_its_scale(convert):
    adapter = shutil.copy(data("weights/adapter_model.safetensors"), ".")
    name = "base_model.model.transformer.h.5.attn.c_proj.lora"
    expected = read_bin(data("weights/lora_delta.bin"))
    assert "--lora-alpha" in refusal(adapter, "--name", name)
    convert(adapter, "--name", name, "--lora-alpha", "8")
    check_layer(name, expected / 4, F32)
    Path("adapter_config.json").write_text(json.dumps({"r": 8, "lora_alpha": 32}))
    assert convert(".", "--name", name) == {name: "lowrank-8"}
    check_layer(name, expected, F32)


def load(path):
    """Each tensor as [type, shape, bytes], which may then be set to anything."""
    whole = Path(path).read_bytes()
    start = 8 + struct.unpack("<Q", whole[:8])[0]
    return {
        name: [entry["dtype"], entry["shape"], whole[start:][slice(*entry["data_offsets"])]]
        for name, entry in json.loads(whole[8:start]).items()
        if name != "__metadata__"
    }


def store(path, tensors, metadata=None):
    header, body = {"__metadata__": metadata} if metadata else {}, b""
    for name, (kind, shape, content) in tensors.items():
        offsets = [len(body), len(body) + len(content)]
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": offsets}
        body += content
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + body)


def filled(kind, *shape, value=0):
    like = {"I32": "<i4", "U32": "<u4", "I64": "<i8", "F16": "<f2", "F32": "<f4"}.get(kind, "u1")
    return [kind, list(shape), np.full(shape, value, like).tobytes()]


def refusal(path, *arguments):
    return tool("gen", "--tensor", path, *BRIEF, *arguments, status=2).stderr


def state(**members):
    text = json.dumps({"blocksize": 64, "shape": [64, 64]} | members).encode()
    return {"nf4.weight.quant_state.bitsandbytes__nf4": ["U8", [len(text)], text]}


UP = "model.layers.0.mlp.up_proj"
# The case, the tensors to replace or (with None) remove, its config, and words of the message.
CORRUPTED = [
    ("gptq", {"bits4.g_idx": filled("I32", 160, value=5)}, None, "in group 5 of 5"),
    ("gptq", {"bits4.g_idx": filled("I32", 160, value=-1)}, None, "in group -1 of 5"),
    ("gptq", {"bits4.g_idx": filled("I32", 160)}, None, "unequal sizes"),
    (
        "gptq",
        {"ragged.g_idx": filled("I32", 160, value=-np.arange(160) // 32 % 3)},
        None,
        "unequal",
    ),
    ("gptq", {"bits4.qzeros": None}, None, "qzeros is missing"),
    ("gptq", {}, {"quant_method": "gptq", "checkpoint_format": "bitblas"}, "'bitblas'"),
    ("gptq", {}, {"is_marlin_format": True}, "'marlin'"),
    ("gptq", {}, {"quant_method": "hqq"}, "'hqq', is not supported"),
    ("awq", {}, {"quant_method": "awq", "version": "gemv_fast"}, "'gemv_fast'"),
    ("awq_gemv", {}, {"quant_method": "awq", "version": "gemv"}, "needs a group_size"),
    (
        "awq",
        {"groups.scales": filled("F16", 20, 64), "groups.qzeros": filled("I32", 20, 8)},
        None,
        "groups of 8",
    ),
    ("pack_quantized", {"bits8.weight_shape": filled("I64", 2, value=2**40)}, None, "says"),
    ("pack_quantized_old", {}, {}, "fit no packing"),
    ("int8", {"asymmetric.weight_zero_point": filled("I32", 64, 5, value=128)}, None, "8-bit code"),
    ("sparse", {"bf16.bitmask": filled("U8", 64, 20, value=0x37)}, None, "two of the four"),
    ("sparse", {"int8.weight_zero_point": filled("I8", 64, 5, value=1)}, None, "is not zero"),
    ("mxfp4", {"a.weight_scale": filled("U8", 64, 5, value=255)}, None, "finite"),
    ("mxfp6", {}, None, "mxfp6"),
    ("nvfp4", {"a.weight_global_scale": filled("F32", 1)}, None, "finite"),
    ("nvfp4", {"a.weight_scale": filled("U8", 64, 10, value=120)}, None, "stored as U8"),
    ("int8", {"channel.pre_quant_scale": filled("F16", 160, value=2)}, None, "ModelOpt"),
    ("int8", {"channel.weight_offset": filled("F16", 64, 1, value=2)}, None, "ModelSlim"),
    ("fp8", {"renamed.weight": filled("F8_E4M3FNUZ", 64, 160)}, None, "F8_E4M3FNUZ"),
    ("fp8", {"bare.weight": filled("F8_E5M2FNUZ", 64, 160)}, None, "F8_E5M2FNUZ"),
    ("fp8", {"bare.weight": ["F8_E4M3", [64, 160], b"1"]}, None, "does not fit"),
    ("fp8", {"bare.weight": filled("F8_E4M3", 64, 160, value=0x7F)}, None, "NaN"),
    ("fp8", {"bare.other_scale": filled("F32", 1)}, None, "unknown quantizer"),
    ("fp8", {"e5m2.weight_scale": filled("F32", 2, value=1)}, None, "does not fit"),
    ("fp8", {}, {"quant_method": "fp8"}, "scale is missing"),
    (
        "fp8_edges",
        {"a.weight": filled("I8", 160, 96), "a.weight_scale": filled("F8_E8M0", 160, 6)},
        None,
        "FP4",
    ),
    ("fp8_edges", {"a.weight_scale": filled("F32", 4, 2)}, None, "4 blocks for 160 rows"),
    ("fp8_edges", {}, {"weight_block_size": [64, 64]}, "2 blocks for 160 rows"),
    ("fp8_odd_blocks", {"a.weight": filled("F8_E4M3", 64, 160, value=0xFF)}, None, "NaN"),
    ("fp8_experts", {}, {"quant_method": "fbgemm_fp8"}, "stacks of experts"),
    ("bitsandbytes_narrow", {}, None, "groups of 8"),
    ("bitsandbytes", state(order="tiled"), None, "order=tiled"),
    ("bitsandbytes", state(blocksize=0), None, "does not describe"),
    ("bitsandbytes", state(shape=[64, 128]), None, "does not fit"),
    (
        "llm_int8_model",
        {"model.layers.0.mlp.up_proj.weight_format": filled("U8", value=2)},
        None,
        "tiled",
    ),
    ("bitlinear", {}, {}, "looks like BitNet"),
    ("bitlinear", {}, {"quant_method": "bitnet", "linear_class": "other"}, "'other'"),
    (
        "bitlinear",
        {"model.layers.0.mlp.up_proj.weight": filled("U8", 16, 64, value=3)},
        None,
        "not all -1",
    ),
    ("modelopt_nvfp4", {f"{UP}.weight_scale_2": filled("F32", 2)}, None, "does not fit"),
    ("modelopt_nvfp4", {f"{UP}.weight_scale": filled("U8", 128, 4)}, None, "stored as U8"),
    ("modelopt_nvfp4", {f"{UP}.pre_quant_scale": filled("F32", 64)}, None, "ModelOpt's smoothed"),
    ("modelopt_nvfp4", {}, {"quant_method": "modelopt", "quant_algo": "NVFP4_SVD"}, "NVFP4_SVD"),
    ("modelopt_int4_awq", {}, None, "ModelOpt's smoothed"),
    ("auto_round", {}, {"packing_format": "auto_round:new"}, "'auto_round:new' does not say"),
    ("auto_round", {}, {"quant_method": "gptq"}, "fit none of GPTQ's"),
    ("mlx", {}, {}, "looks like MLX"),
    ("mlx", {"lm_head.biases": None}, None, "biases is missing"),
    ("mlx_floats", {"lm_head.global_scale": filled("F32")}, None, "global_scale beside it"),
    ("dora", {}, None, "DoRA"),
    ("pissa", {}, None, "'pissa', changes the base"),
    ("pissa_niter_2", {}, None, "'pissa_niter_2', changes the base"),
    ("olora", {}, None, "'olora', changes the base"),
    ("loha", {}, None, "another kind"),
    ("lokr", {}, None, "another kind"),
    ("pruned", {}, None, "prune.remove"),
    ("spectral_norm", {}, None, "remove_spectral_norm"),
    ("orthogonal", {}, None, "remove_parametrizations"),
    ("rotation_online", {}, None, "down_proj.weight: transform_config declares a rotation"),
    ("rotation_online", {}, {}, "down_proj.r_input.weight beside it"),
    ("gptq", {}, {}, "--gptq-format"),
    ("gptq", {}, {"desc_act": True}, "g_idx is missing"),
    ("gptqmodel_fp8", {}, {}, "scales divide"),
    (
        "compressed_model",
        {"model.layers.0.mlp.up_proj.weight_zero_point": None},
        None,
        "is missing",
    ),
    ("bitnet_unpacked", {}, {}, "weight_scale beside it"),
    ("lora_wide", {}, None, "wider than 1 x 1"),
]


@pytest.mark.full
@pytest.mark.parametrize(("case", "changes", "config", "words"), CORRUPTED)
def test_what_cannot_be_imported_is_refused_with_its_reason(written, case, changes, config, words):
    shutil.copytree(written / case, "model")
    [path] = Path("model").glob("*.safetensors")
    store(path, {name: entry for name, entry in (load(path) | changes).items() if entry})
    if config is not None:
        whole = {"quantization_config": config} if config else {}
        Path("model/config.json").write_text(json.dumps(whole))
    assert words in tool("probe", "model", status=2).stderr


@pytest.mark.full
def test_modelopts_nvfp4_needs_a_config_that_rules_out_swizzled_scales(written, convert):
    """Older releases wrote only hf_quant_config.json."""
    tensors = load(written / "modelopt_nvfp4/model.safetensors")
    store("model.safetensors", tensors)
    assert "only the config tells" in refusal(".")
    shutil.copy(written / "modelopt_nvfp4/hf_quant_config.json", ".")
    convert(".", "--name", f"{UP}.weight")
    check_layer(f"{UP}.weight", np.load(written / "modelopt_nvfp4.npz")[f"{UP}.weight"], EXACT)
    store("model.safetensors", tensors, {"quantization_config": "{}"})
    assert "swizzle its scales" in refusal(".")


@pytest.mark.full
def test_mlx_never_guesses_a_layers_width(written):
    """8 bits in groups of 32 have the shapes of the usual 4 in 64."""
    shutil.copytree(written / "mlx", "model")
    config = Path("model/config.json").read_text()
    for old, new, words in (
        ('"model.layers.0.self_attn.q_proj"', '"layers.0.self_attn.q_proj"', "no layer's name"),
        ('"bits": 3', '"bits": 4', "do not fit MLX's 4 bits in groups of 64"),
        ('"affine"', '"other"', "mode=other"),
    ):
        Path("model/config.json").write_text(config.replace(old, new))
        assert words in refusal("model")


@pytest.mark.full
@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"r": 8}, "its rank is 4"),
        ({"lora_alpha": "12"}, "not a number"),
        ({"alpha_pattern": {"c_attn{9999}{9999}": 1}}, "not a valid regular expression"),
        ({"alpha_pattern": {".*a" + "." * 9000: 1}}, "past the limit of 8192 bytes"),
    ],
)
def test_an_adapters_config_must_make_sense(written, setting, words):
    shutil.copytree(written / "rslora", "model")
    Path("model/adapter_config.json").write_text(json.dumps({"r": 4} | setting))
    assert words in refusal("model")


@pytest.mark.full
@pytest.mark.parametrize(
    "case",
    ["gptq_v2", "awq", "awq_gemv", "pack_quantized", "sparse", "nvfp4", "gpt_oss", "fp8_experts",
     "bitsandbytes", "lora_kinds"],
)  # fmt: skip
def test_every_tensor_is_checked_against_the_others(written, case):
    """Each tensor in turn gains a row, but for those that would leave the layer sound."""
    shutil.copytree(written / case, "model")
    [path] = Path("model").glob("*.safetensors")
    tensors = load(path)
    for name, (kind, shape, content) in tensors.items():
        if not re.search("input_scale|bias|quant_state|_B|whole_row.qweight", name):
            longer = content + content[: len(content) // shape[0]]
            store(path, tensors | {name: [kind, [shape[0] + 1, *shape[1:]], longer]})
            assert re.search("fit|unequal|rank", tool("probe", "model", status=2).stderr), name


@pytest.mark.parametrize(
    ("words", "codes", "side"),
    [
        ("HQQ", "W_q", "zero"),
        ("AQLM", "codes", "codebooks"),
        ("quanto", "weight._data", "weight._scale"),
        ("EXL2", "q_weight", "q_scale"),
        ("Marlin", "B", "s"),
        ("marlin-24", "weight_packed", "scale_packed"),
        ("sparse-bitmask", "bitmask", "row_offsets"),
        ("ModelOpt", "weight", "weight_scale_2"),
        ("an unknown quantizer", "weight", "my_scales"),
    ],
)
def test_other_quantizers_are_refused_by_name_and_can_be_left_out(words, codes, side):
    """These have the quantizers' names, and no real content."""
    tensors = {f"a.{codes}": filled("U8", 32, 32), f"a.{side}": filled("F16", 32, 2)}
    floats = {"b.weight": filled("F16", 4, 4, value=1), "b.weight_scale": filled("F16", 4, 1)}
    floats |= {"attn.bias": filled("U8", 1, 1, 4, 4), "attn.scale_attn": filled("F16")}
    floats |= {"swin.position_index": filled("I64", 4, 4), "swin.logit_scale": filled("F16", 2)}
    store("model.safetensors", tensors | floats)
    assert words in refusal("model.safetensors")
    left = report("probe", "model.safetensors", "--exclude", "a.weight")["tensors"]
    assert [tensor["name"] for tensor in left] == ["b.weight"]
