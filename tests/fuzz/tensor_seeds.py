"""A small model in each container and from each quantizer, as tensors.c takes them."""

import io
import json
import struct
import tempfile
from pathlib import Path

import gguf
import numpy as np
from model_seeds import torch_file
from safetensors.numpy import save

OPENS_FOLDER, GIVES_SHAPE = 1, 8
MATRIX = np.arange(8, dtype=np.float32).reshape(2, 4)
HALF, FLOAT = np.float16(1).tobytes(), np.float32(1).tobytes()
BLOCK_TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4"


def seed(parts, options=0):
    """A part's content is bytes, or else JSON."""
    contents = (
        head.encode() + b"\n" + (body if isinstance(body, bytes) else json.dumps(body).encode())
        for head, body in parts.items()
    )
    return bytes([options]) + b"\n@@".join(contents)


def saved(function, *arrays, **named):
    out = io.BytesIO()
    function(out, *arrays, **named)
    return out.getvalue()


def numpy_seeds():
    for array in (MATRIX, MATRIX.T.astype(">f8"), MATRIX.astype("i2"), MATRIX > 1, MATRIX + 1j):
        yield seed({"w": saved(np.save, array)})
    yield seed({"w": saved(np.lib.format.write_array, MATRIX, version=(3, 0))})
    for function in (np.savez, np.savez_compressed):
        yield seed({"w": saved(function, a=MATRIX, experts=np.ones((2, 2, 2), "f2"), c=["text"])})
    yield seed({"w": struct.pack("<II", 2, 4) + MATRIX.tobytes()})
    yield seed({"w": HALF * 2}, GIVES_SHAPE)


def gguf_files(tensors, describe=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(Path(folder, "m.gguf"), "llama", **options)
        if describe:
            describe(writer)
        for name, (array, kind) in tensors.items():
            writer.add_tensor(name, array, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def blocks(name, *rows):
    kind = gguf.GGMLQuantizationType[name]
    return np.ones((*rows, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind


def add_metadata(writer):
    writer.add_custom_alignment(16)
    writer.add_array("nested", [["a"], ["b", "c"]])
    writer.add_array("comfy.gguf.orig_shape.a", [4, 2])
    writer.add_float32("adapter.lora.alpha", 2)


def gguf_seeds():
    for name in BLOCK_TYPES.split():
        yield seed(gguf_files({"w": blocks(name, 2)}))
    # The gguf package does not know all of these, so a Q1_0 is relabelled.
    listed = struct.pack("<2QI", 128, 2, gguf.GGMLQuantizationType.Q1_0)
    for number, cols in (40, 64), (41, 128), (42, 64), (43, 18):
        file = gguf_files({"w": blocks("Q1_0", 2)})["m.gguf"] + bytes(32)
        yield seed({"m.gguf": file.replace(listed, struct.pack("<2QI", cols, 2, number))})
    plain = {"a": (MATRIX, None), "ffn_exps": blocks("Q4_0", 2, 2)}
    yield seed(gguf_files(plain, split_max_tensors=1), OPENS_FOLDER)
    yield seed(gguf_files(plain, add_metadata, endianess=gguf.GGUFEndian.BIG))
    adapter = {"w.lora_a": blocks("Q8_0", 4), "w.lora_b": (MATRIX, None)}
    yield seed(gguf_files(adapter, add_metadata))


def folder_seeds():
    shards = {f"{name}.safetensors": save({name: MATRIX}, {"format": "pt"}) for name in "ab"}
    index = {"weight_map": {name[0]: name for name in shards}}
    config = b'\xef\xbb\xbf{"a": NaN, "b": -Infinity, "c": 12345678901234567890, "d": "\\""}\r\n'
    parts = {"model.safetensors.index.json": index, "config.json": config, **shards}
    yield seed(parts, OPENS_FOLDER)
    index = {"weight_map": {"a": "a.bin"}}
    pickled = {
        "pytorch_model.bin.index.json": index,
        "a.bin": torch_file(lambda t: {"a": t.eye(2)}),
    }
    yield seed(pickled, OPENS_FOLDER)
    yield seed({"h.c_attn.weight BF16 2 6": HALF, "config.json": {"model_type": "gpt2"}}, 1)
    experts = {"experts.gate_up_proj F16 2 3 4": HALF, "experts.down_proj F16 2 2 3": HALF}
    yield seed({**experts, "config.json": {"text_config": {"hidden_size": 3}}}, OPENS_FOLDER)


def checkpoint(tensors, **config):
    """Each tensor is "ENDING TYPE EXTENT...", with its content or with a usual one."""
    usual = {"F16": HALF, "F32": FLOAT}
    heads = (tensor if isinstance(tensor, tuple) else (tensor, None) for tensor in tensors)
    parts = {f"m.{head}": body or usual.get(head.split()[1], b"\x11") for head, body in heads}
    name = "adapter_config.json" if "lora_alpha" in config else "config.json"
    parts[name] = config if "lora_alpha" in config else {"quantization_config": config}
    return seed(parts if config else {k: v for k, v in parts.items() if k != name}, OPENS_FOLDER)


def integers(*values):
    return np.array(values, np.int32).tobytes()


def bitsandbytes_seed(*scales, **state):
    text = json.dumps({"shape": [2, 32], "blocksize": 32, **state}).encode().ljust(160)
    codes = ["weight U8 32 1", "weight.quant_map F32 16"]
    return checkpoint([*codes, *scales, ("weight.quant_state.bitsandbytes__nf4 U8 160", text)])


def checkpoint_seeds():
    order = integers(0, 1)
    gptq = ["qweight I32 4 8", "qzeros I32 2 1", "scales F16 2 8"]
    yield checkpoint([*gptq, ("g_idx I32 32", order)], quant_method="gptq", bits=4, sym=False)
    gptq = ["qweight I32 3 8", "qzeros I32 1 1", "scales F16 1 8"]
    yield checkpoint(gptq, bits=3, group_size=32, checkpoint_format="gptq_v2")
    yield checkpoint(["qweight I32 32 1", "qzeros I32 2 1", "scales F16 2 8"], quant_method="awq")
    gemv = ["qweight I32 2 4", "qzeros I32 2 1", "scales F16 2 8"]
    yield checkpoint(gemv, quant_method="awq", version="gemv", group_size=16)

    shape = integers(8, 32)
    packed = ["weight_packed I32 8 4", "weight_scale F16 8 2", ("weight_shape I32 2", shape)]
    packed += ["weight_zero_point I32 1 2", ("weight_g_idx I32 32", order)]
    yield checkpoint(packed, config_groups={"a": {"weights": {"num_bits": 4}}})
    sparse = [("bitmask U8 8 4", b"\x35"), ("shape I32 2 1", shape)]
    yield checkpoint([*sparse, "compressed F16 8 16"])
    yield checkpoint([*sparse, "compressed F8_E4M3 8 16", "weight_scale F32 8 1"])
    yield checkpoint(["weight_packed U8 2 16", "weight_scale U8 2 1"])
    nvfp4 = ["weight_scale F8_E4M3 2 2", "weight_global_scale F32 1"]
    yield checkpoint(["weight_packed U8 2 16", *nvfp4])
    yield checkpoint(["experts.up_blocks U8 2 2 1 16", "experts.up_scales U8 2 2 1"])

    yield checkpoint(["weight I8 2 32", "weight_scale F16 2 2", "weight_zero_point I8 2 2"])
    fp8 = ["weight F8_E4M3 4 32", "weight_scale_inv F32 2 2"]
    yield checkpoint(fp8, quant_method="fp8", weight_block_size=[2, 16])
    yield checkpoint(["experts.weight F8_E5M2 2 2 64", "experts.scale F8_E8M0 2 2 2"])
    yield checkpoint(["weight F8_E4M3 2 4"])

    yield bitsandbytes_seed("weight.absmax F32 2")
    nested = ["weight.absmax U8 2", "weight.nested_absmax F32 1", "weight.nested_quant_map F32 256"]
    yield bitsandbytes_seed(*nested, nested_blocksize=256, nested_offset=0.5)
    yield checkpoint(["weight I8 2 4", "SCB F32 2", ("weight_format U8 1", b"\0")])

    yield checkpoint(["weight U8 1 4", "weight_scale F16 1"], quant_method="bitnet")
    online = {"linear_class": "autobitlinear", "quantization_mode": "online"}
    online["modules_to_not_convert"] = [r"layers\.\d+"]
    yield checkpoint(["weight F16 2 4"], quant_method="bitnet", **online)

    factors = ["lora_A.weight F16 2 4", "lora_B.weight F32 3 2"]
    yield checkpoint(factors, r=4, lora_alpha=8, rank_pattern={"(m|n[0-9]*)": 2}, use_rslora=True)
    yield checkpoint(["lora_embedding_A F16 2 4", "lora_embedding_B F16 3 2"], lora_alpha=1)
    packing = {"quant_method": "auto-round", "packing_format": "auto_round:auto_gptq"}
    yield checkpoint(["qweight I32 5 32", "qzeros I32 1 5", "scales F16 1 32"], **packing)
    modelopt = ["weight U8 2 16", "weight_scale F8_E4M3 2 2", "weight_scale_2 F32"]
    yield checkpoint(modelopt, quant_method="modelopt", quant_algo="NVFP4")
    tiles = ["weight F8_E4M3 4 32", "weight_scale F32 2 1 2 1"]
    yield checkpoint(tiles, quant_method="modelopt", quant_algo="FP8_PB_WO")
    for groups in "2 2 1", "2 2 2", "2 2 4":
        yield checkpoint(["weight U32 2 2 8", f"scales U8 {groups}"])
    mlx = {"m.weight U32 2 6": b"\x11", "m.scales F16 2 2": HALF, "m.biases F32 2 2": FLOAT}
    for name in "mn":
        widths = {"bits": 3, "group_size": 32, name: {"bits": 6, "group_size": 16}}
        yield seed(mlx | {"config.json": {"quantization": widths}}, OPENS_FOLDER)
    yield checkpoint(["W_q U8 2 4", "scale F16 2"])


def accounting_seeds():
    yield checkpoint(["lora_down.weight F16 2 4", "lora_up.weight F16 3 2", "alpha F32"])
    yield checkpoint(["weight_v F32 2 4 1", "weight_g F32 2 1 1", "kernel F16 1 4 2"])
    description = json.dumps({"format": "int8_tensorwise", "convrot": False}).encode().ljust(64)
    yield checkpoint(["weight I8 2 32", "weight_scale F32", ("comfy_quant U8 64", description)])
    chatglm = {"model_type": "chatglm", "quantization_bit": 4}
    parts = {"m.weight I8 2 16": b"\x11", "m.weight_scale F16 2": HALF, "config.json": chatglm}
    yield seed(parts, OPENS_FOLDER)
    place = {"targets": ["re:n.*", "Linear"], "ignore": ["m"], "location": "input"}
    transforms = {"config_groups": {"r": {"apply": [place]}}}
    yield checkpoint(["weight F16 2 4", "n.weight F16 2 4"], transform_config=transforms)
    header = {
        "lora_adapter_metadata": json.dumps({"m.r": 2, "m.lora_alpha": 4}),
        "_quantization_metadata": json.dumps({"layers": {"a": {"format": "float8_e4m3fn"}}}),
    }
    tensors = {"m.n.lora_A": MATRIX, "m.n.lora_B": MATRIX.T.copy(), "a.weight": MATRIX}
    yield seed({"w": save(tensors, header)})
    scaled = {"exps.weight": blocks("Q4_K", 2, 2), "exps.scale": (MATRIX[0, 2:], None)}
    yield seed(gguf_files(scaled))
    key = "prism.hadamard.weight_names"
    yield seed(gguf_files({"a": (MATRIX, None)}, lambda writer: writer.add_array(key, ["a"])))


def tensor_seeds():
    containers = [*numpy_seeds(), *gguf_seeds(), *folder_seeds()]
    return [*containers, *checkpoint_seeds(), *accounting_seeds()]
