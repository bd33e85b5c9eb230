"""Quantizes a model's layers in place, for the built-in kernels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from opscope import Error
from opscope._packed import quantize_matrix
from opscope.torch._layers import (
    describe_left,
    find_excluded,
    identity,
    is_transposed,
    reason_to_keep_forward,
)
from opscope.torch._packed_layers import (
    CONVOLUTIONS,
    PackedLayer,
    empty_bytes,
    install,
    layer_class,
    matrix_shape_of,
)
from opscope.torch._packed_ops import describe, require_cpu
from opscope.torch._saving import mark_as_quantized, require_no_other_quantizer

# A table that is only looked up, and holds less of the weights than this, would save too little in
# a coarser format. Such tables, of positions say, are added to every token.
SMALL_TABLE_SHARE = 0.02


@dataclass(frozen=True)
class QuantizationReport:
    """What `quantize` did, by layer. Printing it gives a summary."""

    formats: dict[str, str]
    errors: dict[str, float]  # of the weights, relative, in the Frobenius norm
    left: dict[str, str]  # why each of the other layers stays in floats
    float_bytes: int  # of the weights that were packed
    packed_bytes: int

    def __str__(self) -> str:
        formats = ", ".join(
            f"{n} {name}" for name, n in Counter(self.formats.values()).most_common()
        )
        total = len(self.formats) + len(self.left)
        return "\n".join(
            [
                f"Quantized {len(self.formats)} of {total} layers: {formats}.",
                f"Their weights went from {self.float_bytes / 1e6:.1f} MB to "
                f"{self.packed_bytes / 1e6:.1f} MB, with an error of at most "
                f"{max(self.errors.values()):.2g}.",
                *describe_left(self.left),
            ]
        )


@dataclass
class SharedWeight:
    """A weight, and the layers that are tied to it. Either all of them are packed, or none."""

    layers: dict[nn.Module, list[str]] = field(default_factory=dict)  # each with its paths
    names: list[str] = field(default_factory=list)  # of every parameter that is this weight

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.layers.values() for path in paths]

    @property
    def first_layer(self) -> nn.Module:
        return next(iter(self.layers))

    @property
    def is_multiplied(self) -> bool:
        return not all(isinstance(layer, nn.Embedding) for layer in self.layers)


def quantize(
    model: nn.Module,
    format: str | None = None,
    *,
    exclude: str | Iterable[str] = (),
    max_error: float | None = None,
) -> QuantizationReport:
    """Packs the weights of each linear layer, embedding, and convolution that is a plain product.

    `format` and `max_error` are as for `opscope.pack`. `exclude` has globs of the layers, or their
    weights, to leave. If anything fails, this raises and changes nothing.
    """
    require_no_other_quantizer(model)
    weights = find_weights(model)
    if not weights:
        raise Error("the model has no float layer to quantize; it may have been quantized already")
    aliases = {weight.paths[0]: [*weight.paths, *weight.names] for weight in weights}
    excluded = find_excluded(aliases, exclude)
    chosen, left = [], {}
    for weight in weights:
        if reason := "excluded" if weight.paths[0] in excluded else reason_to_leave(model, weight):
            left.update(dict.fromkeys(weight.paths, reason))
        else:
            chosen.append(weight)
    if not chosen:
        raise Error("\n".join(["no layer can be quantized.", *describe_left(left)]))

    total = sum(weight.first_layer.weight.numel() for weight in chosen)
    results = [pack_weight(weight, total, format, max_error) for weight in chosen]
    formats, errors, float_bytes = {}, {}, 0
    for weight, (packed, error) in zip(chosen, results, strict=True):
        formats.update(dict.fromkeys(weight.paths, describe(packed).format))
        errors.update(dict.fromkeys(weight.paths, error))
        float_bytes += weight.first_layer.weight.nbytes
        for layer in weight.layers:
            install(layer, packed, layer.weight.dtype)
    mark_as_quantized(model)
    packed_bytes = sum(packed.nbytes for packed, _ in results)
    return QuantizationReport(formats, errors, left, float_bytes, packed_bytes)


def find_weights(model: nn.Module) -> list[SharedWeight]:
    weights: dict[object, SharedWeight] = defaultdict(SharedWeight)
    for path, module in model.named_modules(remove_duplicate=False):
        if layer_class(module) and not isinstance(module, PackedLayer) and is_product(module):
            parameter = module._parameters.get("weight")
            key = id(module) if parameter is None else identity(parameter)
            weights[key].layers.setdefault(module, []).append(path)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        if identity(parameter) in weights:
            weights[identity(parameter)].names.append(name)
    return list(weights.values())


def is_product(module: nn.Module) -> bool:
    """A convolution is one if it is not grouped or padded, and its windows do not overlap."""
    if not isinstance(module, CONVOLUTIONS):
        return True
    windows = zip(module.kernel_size, module.stride, module.dilation, strict=True)
    return (
        module.groups == 1
        and not any(module._reversed_padding_repeated_twice)
        and all(size == 1 or (size <= stride and gap == 1) for size, stride, gap in windows)
    )


def reason_to_leave(model: nn.Module, weight: SharedWeight) -> str:
    for layer, paths in weight.layers.items():
        parameter = layer._parameters.get("weight")
        if parameter is None or is_parametrized(layer) or "bias" in vars(layer):
            return "its parametrizations would be lost"
        if type(parameter) is not nn.Parameter or not parameter.is_floating_point():
            return "its weight is not plain floats"
        if any(is_in_adapter(model, path) for path in paths):
            return "it is an adapter's, which peft saves in floats"
        if parameter.numel() == 0:
            return "it has no weights"
        if getattr(layer, "max_norm", None) is not None:
            return "max_norm changes its weights"
        # A table of tokens that scales its rows calls nn.Embedding's forward. Others may not.
        keeps_forward = isinstance(layer, nn.Embedding) and (
            weight.is_multiplied or hasattr(layer, "embed_scale")
        )
        plain = type(layer) if keeps_forward else layer_class(layer)
        if reason := reason_to_keep_forward(model, layer, paths, plain):
            return reason
        if getattr(type(layer), "_conv_forward", None) is not getattr(plain, "_conv_forward", None):
            return "its own forward method would be lost"
    shapes = {(matrix_shape_of(layer), is_transposed(layer)) for layer in weight.layers}
    if len(weight.names) > len(weight.paths) or len(shapes) > 1:
        return "it shares its weight with a module that needs the floats"
    return ""


def is_in_adapter(model: nn.Module, path: str) -> bool:
    """peft's layers list their members that hold adapters."""
    for name in filter(None, path.split(".")):
        if name in getattr(model, "adapter_layer_names", ()):
            return True
        model = model.get_submodule(name)
    return False


def pack_weight(
    weight: SharedWeight, total: int, format: str | None, max_error: float | None
) -> tuple[torch.Tensor, float]:
    layer = weight.first_layer
    matrix = layer.weight.detach().flatten(1)
    is_small_table = not weight.is_multiplied and matrix.numel() < SMALL_TABLE_SHARE * total
    try:
        require_cpu(matrix.device)
        quantized = quantize_matrix(matrix, format, max_error, is_transposed(layer))
        # A remark is of constant columns, whose rounding can ruin a model.
        if quantized.remark or (is_small_table and (format or max_error)):
            usual = quantize_matrix(matrix, None, None, is_transposed(layer))
            quantized = min(quantized, usual, key=lambda choice: choice.weight_error)
    except Error as failure:
        raise Error(f"{weight.paths[0] or 'the layer'}: {failure}") from None
    values = torch.frombuffer(quantized.file, dtype=torch.uint8)
    return empty_bytes(len(values)).copy_(values), quantized.weight_error
