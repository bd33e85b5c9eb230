"""GPTQ and AWQ, packed and decoded by AutoGPTQ, GPTQModel and AutoAWQ.

None of the three imports whole beside today's transformers without many more packages, so only
their packing code is loaded. Codes and scales are random, since calibration changes no layout.
"""

import ast
import importlib
import re
import sys
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock

import torch
import transformers
from saving import PACKERS, linear, save, weights


def load(name):
    """Imports a module without running its packages' __init__.py."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = sys.modules.setdefault(".".join(parts[:depth]), ModuleType(parts[depth - 1]))
        package.__path__ = [str(PACKERS.joinpath(*parts[:depth]))]
    return importlib.import_module(name)


def take_functions(path, pattern, scope):
    """Takes functions of GPTQModel's out of a module that imports too much."""
    source = ast.parse((PACKERS / f"gptqmodel/{path}.py").read_text())
    functions = (node for node in source.body if isinstance(node, ast.FunctionDef))
    source.body = [node for node in functions if re.search(pattern, node.name)]
    exec("from __future__ import annotations\n" + ast.unparse(source), scope)


def gptqmodel_to_version_1(qzeros, bits):
    scope = {"torch": torch, "log": Mock(), "BaseQuantLinear": SimpleNamespace}
    take_functions("utils/model_dequant", "", scope)
    take_functions("utils/model", "v2_to_v1", scope)
    module = SimpleNamespace(qzeros=qzeros.clone(), qzero_format=Mock())
    config = SimpleNamespace(bits=bits, pack_dtype=torch.int32)
    scope["convert_gptq_v2_to_v1_format_module"](module, config)
    return module.qzeros


def on_grid(bits, zeros, g_idx):
    scales = (0.002 + 0.02 * torch.rand(zeros.shape)).half().float()
    codes = torch.randint(2**bits, (len(zeros), len(g_idx)))
    return linear(scales[:, g_idx] * (codes - zeros[:, g_idx])), scales


def gptq(bits, group, rows=64, cols=160, symmetric=False, reordered=False, version=1):
    """AutoGPTQ stores and decodes each zero point less one. Given them one higher, it writes
    version 2, and decodes that one step too low."""
    layer = load("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear(
        bits, group, cols, rows, bias=False
    )
    g_idx = layer.g_idx[torch.randperm(cols)] if reordered else layer.g_idx
    zeros = torch.randint(2 - version, 2**bits, layer.scales.T.shape).float()
    zeros = (zeros.fill_(2 ** (bits - 1)) if symmetric else zeros) + (version - 1)
    layer.pack(*on_grid(bits, zeros, g_idx), zeros, g_idx)
    decoded = layer(torch.eye(cols)).T + (version - 1) * layer.scales[g_idx].T
    return layer.state_dict() | {"scales": layer.scales.half()}, decoded


def write_gptq():
    layers = {f"bits{bits}": gptq(bits, 32) for bits in (2, 3, 4, 8)}
    layers |= {
        "symmetric": gptq(4, 32, symmetric=True),
        "whole_row": gptq(4, -1),
        "ragged": gptq(4, 64),
        "uneven": gptq(4, 48),
        "reordered": gptq(4, 64, reordered=True),
        "no_g_idx": gptq(4, 64),
        "mislabelled": gptq(4, 32, symmetric=True, version=2),
    }
    del layers["no_g_idx"][0]["g_idx"]
    version_1 = {"quant_method": "gptq"}
    save("gptq", layers, version_1)
    config = transformers.GPTQConfig(4, dataset="c4", meta={"quantizer": ["optimum:2"]})
    save("gptq_configured", {"symmetric": layers["symmetric"]}, config.to_dict())

    config = {"quant_method": "gptq", "group_size": 32, "sym": False}
    layers = {f"bits{bits}": gptq(bits, 32, version=2) for bits in (2, 3, 4, 8)}
    save("gptq_v2", layers, config | {"checkpoint_format": "gptq_v2"})
    for bits, (state, _) in zip((2, 3, 4, 8), layers.values(), strict=True):
        state["qzeros"] = gptqmodel_to_version_1(state["qzeros"], bits)
    save("gptq_wrapped", layers, config | {"checkpoint_format": "gptq"})
    save("gptq_large", {"a": gptq(4, 128, 512, 1024, reordered=True)}, version_1)


def awq(group, rows=64, cols=160, symmetric=False):
    """The GEMM layout and its matrix, and a function that gives the GEMV layout, for which AutoAWQ
    has no decoder but a GPU kernel."""
    zeros = torch.randint(16, (rows, cols // group)).float()
    source, scales = on_grid(4, zeros.fill_(8) if symmetric else zeros, torch.arange(cols) // group)
    gemm = load("awq.modules.linear.gemm")
    layer = gemm.WQLinear_GEMM.from_linear(source, 4, group, scales=scales.T, zeros=zeros.T)
    decoded = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group).T
    gemv = load("awq.modules.linear.gemv").WQLinear_GEMV
    return (
        layer.state_dict(),
        decoded,
        lambda: gemv.from_linear(source, 4, group, scales=scales, zeros=zeros).state_dict(),
    )


def write_awq():
    state, decoded, as_gemv = awq(32)
    others = {"whole_row": awq(160)[:2], "symmetric": awq(32, symmetric=True)[:2]}
    save("awq", {"groups": (state, decoded)} | others)
    config = {"quant_method": "awq", "version": "GEMV", "group_size": 32}
    save("awq_gemv", {"groups": (as_gemv(), decoded)}, config)
    save("awq_large", {"a": awq(128, 512, 1024)[:2]})
    config = transformers.AwqConfig(group_size=32, modules_to_not_convert=["gate"])
    save("awq_configured", {"groups": (state, decoded)}, config.to_dict())


def write_gptqmodel_fp8():
    """Its weight_scale_inv really is an inverse."""
    scope = {"torch": torch, "_fp8_dtype_from_name": lambda name: getattr(torch, name)}
    for check in "fmt", "weight_block_size", "weight_scale_method":
        scope[f"_normalize_fp8_{check}"] = lambda value, **_: value
    take_functions("nn_modules/qlinear/fp8", "_compute_scale_inv|quantize_fp8_weight", scope)
    original = weights(64, 160)
    codes, inverse = scope["quantize_fp8_weight"](original, weight_scale_method="row")
    decoded = codes.float() / inverse[:, None]
    assert (decoded - original).norm() < 0.05 * original.norm()
    config = {"bits": 8, "group_size": -1, "desc_act": False, "pack_dtype": "int32"}
    config |= dict.fromkeys(("method", "quant_method"), "fp8")
    config |= dict.fromkeys(("format", "checkpoint_format"), "float8_e4m3fn")
    config |= {"weight_scale_method": "row", "weight_scale_semantics": "inverse"}
    save("gptqmodel_fp8", {"a": ({"weight": codes, "weight_scale_inv": inverse}, decoded)}, config)
