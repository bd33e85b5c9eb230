"""Ours and each peer, behind one interface. Each starts from the weights that our bundle holds."""

import importlib
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from .cases import CUBLAS, OURS
from .timing import Multiply

BUNDLE = "w.opscope"
GROUP = 128
MAX_X = 5.0  # in standard deviations


def unchanged(x: torch.Tensor) -> torch.Tensor:
    return x


@dataclass(frozen=True)
class Implementation:
    weights: torch.Tensor  # in f32, as it has rounded them
    weight_bytes: int
    load: Callable[[], Multiply]  # with a new copy of the weights each time
    convert: Callable[[torch.Tensor], torch.Tensor] = unchanged  # from an f16 X; not timed
    output_scale: float = 1


def with_copies(
    multiply: Callable[..., torch.Tensor], *stored: torch.Tensor
) -> Callable[[], Multiply]:
    def load() -> Multiply:
        copies = [tensor.clone() for tensor in stored]
        return lambda x: multiply(x, *copies)

    return load


def ours(weights: torch.Tensor) -> Implementation:
    import opscope

    def load() -> opscope.Operation:
        (op,) = opscope.Bundle(BUNDLE, device=str(weights.device)).values()
        return op

    op = load()
    dtype = getattr(torch, op.dtype)
    return Implementation(weights, op.weight_bytes, load, lambda x: x.to(dtype))


def on_simulator(weights: torch.Tensor, opscope_run: Path) -> Implementation:
    """Ours, for a rehearsal, where PyTorch has only the CPU."""

    def multiply(x: torch.Tensor) -> torch.Tensor:
        np.save("x.npy", x.float().numpy())
        subprocess.run([opscope_run, BUNDLE, "--input", "x.npy", "--output", "y.npy"], check=True)
        return torch.from_numpy(np.load("y.npy"))

    return Implementation(weights, Path(BUNDLE, "weights.opw").stat().st_size, lambda: multiply)


def cublas(weights: torch.Tensor) -> Implementation:
    stored = weights.half()
    return Implementation(
        stored.float(), stored.nbytes, with_copies(torch.nn.functional.linear, stored)
    )


def quantize_int4(weights: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """Codes from 0 to 15, each group's scale, and (code - 8) x scale."""
    groups = weights.unflatten(1, (-1, GROUP))
    scales = (groups.abs().amax(dim=2, keepdim=True) / 7).to(dtype)
    signed = (groups / scales).round().clamp(-8, 7)
    return (signed + 8).to(torch.uint8).flatten(1), scales.squeeze(2), (signed * scales).flatten(1)


def int4pack(weights: torch.Tensor) -> Implementation:
    codes, scales, rounded = quantize_int4(weights, torch.bfloat16)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    scales_and_offsets = torch.stack((scales.T, torch.zeros_like(scales.T)), dim=2).contiguous()
    load = with_copies(
        lambda x, w, scaling: torch._weight_int4pack_mm(x, w, GROUP, scaling),
        packed,
        scales_and_offsets,
    )
    return Implementation(
        rounded, packed.nbytes + scales_and_offsets.nbytes, load, torch.Tensor.bfloat16
    )


def scaled_mm(weights: torch.Tensor) -> Implementation:
    """With one scale for each tensor, which is its fastest form."""
    fp8 = torch.float8_e4m3fn
    scale = weights.abs().max() / 448
    stored, one = (weights / scale).to(fp8), torch.ones_like(scale)
    load = with_copies(
        lambda x, w: torch._scaled_mm(x, w.T, one, scale, out_dtype=torch.float16), stored
    )
    return Implementation(stored.float() * scale, stored.nbytes, load, lambda x: x.to(fp8))


def int_mm(weights: torch.Tensor) -> Implementation:
    def convert(x: torch.Tensor) -> torch.Tensor:
        return (x.float() * (127 / MAX_X)).round().clamp(-127, 127).to(torch.int8)

    scale = float(weights.abs().max()) / 127
    stored = (weights / scale).round().to(torch.int8)
    load = with_copies(lambda x, w: torch._int_mm(x, w.T), stored)
    return Implementation(stored.float() * scale, stored.nbytes, load, convert, scale * MAX_X / 127)


def cusparselt(weights: torch.Tensor) -> Implementation:
    stored = weights.half()
    packed = torch._cslt_compress(stored)
    load = with_copies(lambda x, w: torch._cslt_sparse_mm(w, x.T).T, packed)
    return Implementation(stored.float(), packed.nbytes, load)


def humming(weights: torch.Tensor) -> Implementation:
    layers = importlib.import_module("humming.layer")
    codes, scales, rounded = quantize_int4(weights, torch.float16)
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).contiguous().view(torch.int32)

    def load() -> Multiply:
        layer = layers.HummingLayer(
            shape_n=weights.shape[0],
            shape_k=weights.shape[1],
            weight_config={"dtype": "uint4", "group_size": GROUP},
            torch_dtype=torch.float16,
        ).to(weights.device)
        layer.load_from_tensors({"weight": packed, "weight_scale": scales})
        layer.transform()
        return lambda x: layer(x)

    return Implementation(rounded, packed.nbytes + scales.nbytes, load)


def gemlite(weights: torch.Tensor) -> Implementation:
    package = importlib.import_module("gemlite")
    codes, scales, rounded = quantize_int4(weights, torch.float16)

    def load() -> Multiply:
        n, k = weights.shape
        layer = package.GemLiteLinear(4, group_size=GROUP, in_features=k, out_features=n)
        layer.pack(codes, scales.clone(), 8)
        return lambda x: layer(x)

    return Implementation(rounded, codes.nbytes // 2 + scales.nbytes, load)


PREPARERS: dict[str, Callable[[torch.Tensor], Implementation]] = {
    OURS: ours,
    CUBLAS: cublas,
    "_weight_int4pack_mm": int4pack,
    "_scaled_mm": scaled_mm,
    "_int_mm": int_mm,
    "cuSPARSELt": cusparselt,
    "Humming": humming,
    "GemLite": gemlite,
}
