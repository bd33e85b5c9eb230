"""Finds the weights of a model that `quantize` can pack, each with the layers that use it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from opscope import Error
from opscope.torch._layers import identity, is_transposed, reason_to_keep_forward
from opscope.torch._packed_layers import CONVOLUTIONS, PackedLayer, layer_class, matrix_shape_of


@dataclass(eq=False)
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

    @property
    def matrix(self) -> torch.Tensor:
        """As it is stored, which is K x N if it `is_transposed`."""
        return self.first_layer.weight.detach().flatten(1)

    @property
    def is_transposed(self) -> bool:
        return is_transposed(self.first_layer)

    @contextmanager
    def named_in_errors(self, part: str = "") -> Iterator[None]:
        try:
            yield
        except Error as failure:
            raise Error(f"{self.paths[0] or 'the layer'}{part}: {failure}") from None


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
