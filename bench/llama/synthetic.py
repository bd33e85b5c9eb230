"""Writes GGUFs that have a real model's layer shapes and random weights.

Quantizing a billion weights takes minutes. So llama-quantize gets a seed model, whose matrices
have few rows, and each full matrix is then drawn from its seed's quantized blocks. The mix of
types is llama-quantize's own, and every quantization holds the same underlying weights.
"""

import itertools
import math
import string
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

SEED_ROWS = 256
RUN = 256  # weights that are drawn together: a whole number of blocks in every type
LOGIT_DEVIATION = 2.5  # a few dozen likely tokens, as in a trained model


@dataclass(frozen=True)
class Architecture:
    name: str
    layers: int
    vocabulary: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    ffn_width: int
    experts: int = 0
    experts_used: int = 0


# The vocabulary shrinks with the layers, so the head keeps its share of the work.
LLAMA_1B = Architecture("llama", 4, 32000, 2048, 32, 8, 64, 8192)
QWEN3_30B_A3B = Architecture("qwen3moe", 3, 9472, 2048, 32, 4, 128, 768, 128, 8)


def tensor_shapes(model: Architecture) -> dict[str, tuple[int, ...]]:
    """Each tensor's shape, with K last. The dense model's head is tied to its embedding."""
    width, ffn = model.width, model.ffn_width
    queries, keys = model.heads * model.head_size, model.kv_heads * model.head_size
    shapes: dict[str, tuple[int, ...]] = {
        "token_embd": (model.vocabulary, width),
        "output_norm": (width,),
    }
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (width,),
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, queries),
        "ffn_norm": (width,),
    }
    ffn_shapes = {"ffn_gate": (ffn, width), "ffn_up": (ffn, width), "ffn_down": (width, ffn)}
    if model.experts:
        shapes["output"] = (model.vocabulary, width)
        layer |= {"attn_q_norm": (model.head_size,), "attn_k_norm": (model.head_size,)}
        layer["ffn_gate_inp"] = (model.experts, width)
        layer |= {f"{name}_exps": (model.experts, *shape) for name, shape in ffn_shapes.items()}
    else:
        layer |= ffn_shapes
    for index in range(model.layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def pieces() -> Iterator[str]:
    """Every string of letters, shortest first, with and without a leading space."""
    yield "\u2581"
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_lowercase, repeat=length):
            yield "".join(letters)
            yield "\u2581" + "".join(letters)


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    kind = gguf.TokenType
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [kind.UNKNOWN, kind.CONTROL, kind.CONTROL, *[kind.BYTE] * 256]
    tokens += itertools.islice(pieces(), size - len(tokens))
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds + [kind.NORMAL] * (size - len(kinds)))
    writer.add_token_scores([-float(index) for index in range(size)])


def start_file(model: Architecture, path: Path) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, model.name)
    writer.add_block_count(model.layers)
    writer.add_context_length(4096)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.ffn_width)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500000.0)
    if model.experts:
        writer.add_expert_count(model.experts)
        writer.add_expert_used_count(model.experts_used)
        writer.add_expert_feed_forward_length(model.ffn_width)
    add_vocabulary(writer, model.vocabulary)
    return writer


def finish_file(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def seed_values(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float32]:
    """Keeps activations near 1. The token then dominates them, which spreads the routing."""
    k = shape[-1]
    if name == "output_norm.weight":
        # Without the signs, a tied head would always predict the token that it was given.
        return np.array(rng.choice([-1, 1], k) * LOGIT_DEVIATION / math.sqrt(k), np.float32)
    if len(shape) == 1:
        return np.ones(k, np.float32)
    if len(shape) == 3:
        shape = (shape[0], SEED_ROWS // shape[0], k)
    elif "ffn_gate_inp" not in name:
        shape = (SEED_ROWS, k)
    deviation = 1 / math.sqrt(k) if name.startswith("blk.") else 1
    return rng.normal(0, deviation, shape).astype(np.float32)


def write_seed(model: Architecture, path: Path) -> None:
    writer, rng = start_file(model, path), np.random.default_rng(0)
    for name, shape in tensor_shapes(model).items():
        writer.add_tensor(name, seed_values(name, shape, rng))
    finish_file(writer)


def expand(model: Architecture, quantized_seed: Path, path: Path) -> None:
    reader, writer = gguf.GGUFReader(quantized_seed), start_file(model, path)
    writer.add_file_type(reader.fields["general.file_type"].contents())
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    seeds, rng = {tensor.name: tensor for tensor in reader.tensors}, np.random.default_rng(1)
    for name, shape in tensor_shapes(model).items():
        seed = seeds[name]
        data = np.asarray(seed.data)
        if seed.n_elements != math.prod(shape):
            runs = data.reshape(seed.n_elements // RUN, -1)
            drawn = rng.integers(len(runs), size=math.prod(shape) // RUN)
            data = runs.take(drawn, axis=0).reshape(*shape[:-1], -1)
        writer.add_tensor(name, data, raw_dtype=seed.tensor_type)
    finish_file(writer)
