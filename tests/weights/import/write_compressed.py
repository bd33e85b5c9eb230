"""compressed-tensors, by today's release and by the last with 2:4 bitmasks and activation order.
Scales are widened before decoding, so that the library works in f32."""

import importlib
import json
import sys

import torch
from saving import PACKERS, expect, projections, save, tiny_llama, weights
from transformers import AutoModelForCausalLM

FP8 = {"type": "float", "num_bits": 8}


def library(name):
    return importlib.import_module(f"compressed_tensors.{name}")


def group(size=32, **more):
    return {"strategy": "group", "group_size": size} | more


def block(rows, cols):
    return {"strategy": "block", "block_structure": [rows, cols]}


def scheme_of(arguments):
    kinds = library("quantization")
    return kinds.QuantizationScheme(targets=["Linear"], weights=kinds.QuantizationArgs(**arguments))


def observe(matrix, arguments):
    """A state dict with scales from each block's extremes, as llm-compressor's observer gives."""
    utils = library("quantization.utils")
    rows, cols = {
        "tensor": matrix.shape,
        "channel": (1, matrix.shape[1]),
        "block": arguments.block_structure,
    }.get(arguments.strategy, (1, arguments.group_size))
    low, high = (
        sign * torch.nn.functional.max_pool2d(sign * matrix[None], (rows, cols), ceil_mode=True)[0]
        for sign in (-1, 1)
    )
    if arguments.strategy == "tensor":
        low, high = low[0], high[0]
    state = {"weight": matrix}
    if arguments.strategy == "tensor_group":
        state["weight_global_scale"] = utils.generate_gparam(low.min(), high.max())
    scale, zero = utils.calculate_qparams(low, high, arguments, state.get("weight_global_scale"))
    return state | {"weight_scale": scale, "weight_zero_point": zero}


def widened(state):
    scale = state["weight_scale"]
    return state | {"weight_scale": scale.float() if scale.itemsize == 2 else scale}


def compress(layout, arguments, shape=(64, 160), dtype=torch.bfloat16):
    scheme = scheme_of(arguments)
    compressor = library("compressors").BaseCompressor.get_value_from_registry(layout)
    state = compressor.compress(observe(weights(*shape, dtype), scheme.weights), scheme)
    decoded = compressor.decompress(widened(state), scheme)["weight"]
    return state | {"input_scale": torch.ones(1, 1)}, decoded


def config_of(*arguments):
    schemes = {f"group_{i}": scheme_of(settings) for i, settings in enumerate(arguments)}
    config = library("quantization").QuantizationConfig(config_groups=schemes)
    return json.loads(json.dumps(config.model_dump(), default=str))


def write_today():
    def packed(bits, arguments, **options):
        return compress("pack-quantized", arguments | {"num_bits": bits}, **options)

    save(
        "pack_quantized",
        {
            "symmetric": packed(4, group()),
            "asymmetric": packed(4, group(symmetric=False)),
            "bits3": packed(3, group(symmetric=False)),
            "f32_scales": packed(4, group(80), dtype=torch.float32),
            "channel": packed(4, {"strategy": "channel", "symmetric": False}, shape=(37, 75)),
            "tensor": packed(4, {"strategy": "tensor", "symmetric": False}),
            "block": packed(4, block(16, 32)),
            "bits8": packed(8, {"strategy": "channel"}),
        },
    )
    int8 = {
        "channel": {"strategy": "channel"},
        "tensor": {"strategy": "tensor"},
        "asymmetric": group(symmetric=False),
    }
    save("int8", {name: compress("int-quantized", settings) for name, settings in int8.items()})
    fp8 = {"channel": {"strategy": "channel"}, "tensor": {"strategy": "tensor"}, "group": group()}
    layers = {name: compress("float-quantized", FP8 | settings) for name, settings in fp8.items()}
    mx = FP8 | group(scale_dtype=torch.uint8)
    save("float_quantized", layers | {"mx": compress("mxfp8-quantized", mx)})
    edges = compress("float-quantized", FP8 | block(128, 128), shape=(160, 192))
    save("fp8_edges", {"a": edges})
    odd = FP8 | block(48, 96)
    save("fp8_odd_blocks", {"a": compress("float-quantized", odd)}, config_of(odd))

    fp4 = {"type": "float", "num_bits": 4}
    nv = fp4 | group(16, strategy="tensor_group", scale_dtype=torch.float8_e4m3fn)
    save("nvfp4", {"a": compress("nvfp4-pack-quantized", nv)})
    save("mxfp4", {"a": compress("mxfp4-pack-quantized", fp4 | group(scale_dtype=torch.uint8))})
    fp6 = {"type": "float", "num_bits": 6} | group(scale_dtype=torch.uint8)
    save("mxfp6", {"a": compress("mxfp6-pack-quantized", fp6)})


def write_model():
    kinds = library("quantization")
    model, scheme = tiny_llama(torch.float32), scheme_of(group(num_bits=4, symmetric=False))
    config = kinds.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    kinds.apply_quantization_config(model, config)
    for layer in projections(model).values():
        for name, value in observe(layer.weight.data, scheme.weights).items():
            getattr(layer, name).data = value
    compressor = library("compressors").ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained("compressed_model")
    compressor.update_config("compressed_model")
    loaded = projections(AutoModelForCausalLM.from_pretrained("compressed_model"))
    for layer in loaded.values():
        library("compressors").decompress_module(layer)
    expect("compressed_model", {name: layer.weight for name, layer in loaded.items()})


def write_rotated():
    """Rotations between v_proj and o_proj are fused, and one at down_proj's input is not."""
    kinds = library("transform")
    fused = [("re:.*v_proj$", "weight_output", False), ("re:.*o_proj$", "weight_input", True)]
    online = [("re:.*down_proj$", "input", False), ("re:.*down_proj$", "weight_input", True)]
    for case, places in ("rotation_fused", fused), ("rotation_online", online):
        model = tiny_llama(torch.float32)
        apply = [kinds.TransformArgs(targets=[t], location=at, inverse=i) for t, at, i in places]
        scheme = kinds.TransformScheme(type="hadamard", apply=apply, head_dim=32)
        kinds.apply_transform_config(model, kinds.TransformConfig(config_groups={"r": scheme}))
        model.save_pretrained(case)
        library("compressors").ModelCompressor.from_pretrained_model(model).update_config(case)
        expect(case, {name: layer.weight for name, layer in projections(model).items()})


def old_quantized(layout, arguments, matrix, g_idx=None):
    """The state dict, and a function that decodes it."""
    scheme = scheme_of(arguments)
    compressor = library("compressors").BaseCompressor.load_from_registry(layout)
    state = observe(matrix if g_idx is None else matrix[:, g_idx.argsort()], scheme.weights)
    state |= {"weight": matrix} | ({} if g_idx is None else {"weight_g_idx": g_idx})
    state = compressor.compress(
        {f"a.{key}": tensor for key, tensor in state.items()}, {"a": scheme}
    )
    state = {key.removeprefix("a."): tensor for key, tensor in state.items()}
    return state, lambda state: compressor.decompress_weight(widened(state), scheme.weights)


def old_packed(bits, g_idx=None):
    arguments = group(num_bits=bits, symmetric=False)
    state, decode = old_quantized("pack-quantized", arguments, weights(64, 160).half(), g_idx)
    return state, decode(state)


def old_sparse(dtype, layout=None, arguments=None):
    state, decode = {"weight": weights(64, 160, dtype)}, lambda state: state["weight"]
    if layout:
        state, decode = old_quantized(layout, arguments, state["weight"])
    masked = library("compressors").Sparse24BitMaskTensor.from_dense(state.pop("weight"))
    stored = {key.removeprefix("a."): tensor for key, tensor in masked.dict("a").items()}
    return state | stored, decode(state | {"weight": masked.decompress()})


def write_old():
    for name in [name for name in sys.modules if name.startswith("compressed_tensors")]:
        del sys.modules[name]
    sys.path.insert(0, str(PACKERS))
    shuffled = (torch.randperm(160) // 32).int()
    save(
        "pack_quantized_old",
        {
            "reordered": old_packed(4, shuffled),
            "unset": old_packed(4, torch.full_like(shuffled, -1)),
            "bits3": old_packed(3),
        },
        config_of({"num_bits": 3}, {"num_bits": 4}),
    )
    save(
        "sparse",
        {
            "bf16": old_sparse(torch.bfloat16),
            "int8": old_sparse(torch.float16, "int-quantized", group()),
            "fp8": old_sparse(torch.float32, "float-quantized", FP8 | {"strategy": "channel"}),
        },
    )
