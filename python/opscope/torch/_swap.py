"""Swaps a model's linear layers for a bundle's."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from opscope import Bundle, Error, Operation
from opscope.torch._check import check
from opscope.torch._layers import Layer, Rename, find_layers, plain_class, stored_names
from opscope.torch._linear import Linear, TiedLinear
from opscope.torch._weight import PackedWeight


@dataclass(frozen=True)
class Report:
    """What `swap` did. Printing it gives a summary."""

    swapped: dict[str, str]  # each layer's tensor in the bundle
    left: dict[str, str]  # why each of the other linear layers stays
    unused: list[str]  # the bundle's other tensors

    def __str__(self) -> str:
        lines = [f"Swapped {len(self.swapped)} of {len(self.swapped) + len(self.left)} layers."]
        for reason in dict.fromkeys(self.left.values()):
            names = [name for name, why in self.left.items() if why == reason]
            lines.append(f"Left {some(names)}: {reason}.")
        if self.unused:
            lines.append(f"No layer uses the bundle's {some(self.unused)}.")
        return "\n".join(lines)


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def swap(
    model: nn.Module,
    bundle: Bundle | str | os.PathLike[str],
    *,
    exclude: str | Iterable[str] = (),
    rename: Rename | None = None,
    tolerance: float | None = None,
    split_outliers: bool = True,
) -> Report:
    """Replaces each nn.Linear and Conv1D in `model` that the bundle has weights for, in place.

    A path is opened for the model's device. `exclude` has globs of the layers, or weights, to
    leave. `rename` turns a parameter's name into the bundle's, where dropping or adding a prefix
    does not.

    A layer's weight may differ from the bundle's by `tolerance`, which by default is a little over
    the bundle's recorded error. If any does not fit, this raises and changes nothing.

    With `split_outliers`, a layer that is tied to an embedding uses that for its input's outliers,
    unless its format has `+outliers`.
    """
    layers = find_layers(model)
    if not layers:
        raise Error("the model contains no nn.Linear or Conv1D; it may have been swapped already")
    if not isinstance(bundle, Bundle):
        bundle = Bundle(bundle, device=str(next(layers[0].module.parameters()).device))
    named = list(zip(layers, stored_names(layers, bundle, rename), strict=True))
    excluded = find_excluded(named, [exclude] if isinstance(exclude, str) else exclude)

    chosen, left = [], {}
    for layer, names in named:
        if reason := "excluded" if layer.name in excluded else reason_to_leave(model, layer, names):
            left[layer.name] = reason
        else:
            check(layer, bundle[names[0]], bundle.device, tolerance)
            chosen.append((layer, bundle[names[0]]))
    swapped = {layer.name: operation.name for layer, operation in chosen}
    used = set(swapped.values())
    report = Report(swapped, left, [name for name in bundle if name not in used])
    if not chosen:
        raise Error(f"the bundle fits none of the model's layers; see `rename`.\n{report}")

    if tolerance is None and any(operation.weight_error is None for _, operation in chosen):
        warnings.warn(
            "no manifest.json beside the weights gives their errors, so a bundle made from similar "
            "weights, such as a base model's, would pass; restore it, or give a `tolerance`",
            stacklevel=2,
        )

    leaving = {f"{path}.weight" for layer, _ in chosen for path in layer.paths}
    stand_ins: dict[int, PackedWeight] = {}  # layers that shared a weight still do
    for layer, operation in chosen:
        weight = layer.weight
        if leaving.issuperset(layer.weight_names):
            packed = PackedWeight(operation, weight, layer.is_transposed)
            weight = stand_ins.setdefault(id(weight), packed.requires_grad_(weight.requires_grad))
        new = replacement(layer, operation, weight, split_outliers)
        for path in layer.paths:
            setattr(parent(model, path), path.rpartition(".")[2], new)
    return report


def parent(model: nn.Module, path: str) -> nn.Module:
    return model.get_submodule(path.rpartition(".")[0])


def find_excluded(named: list[tuple[Layer, list[str]]], globs: Iterable[str]) -> set[str]:
    """A glob may match a layer's name, or its weight's in the model or the bundle."""
    excluded = set()
    for glob in globs:
        matches = {
            layer.name
            for layer, names in named
            if any(fnmatchcase(name, glob) for name in (*layer.paths, *layer.weight_names, *names))
        }
        if not matches:
            raise Error(f"`exclude` has {glob!r}, which matches no linear layer or weight of one")
        excluded |= matches
    return excluded


def reason_to_leave(model: nn.Module, layer: Layer, names: list[str]) -> str:
    module = layer.module
    if not names:
        return "not in the bundle"
    if any(isinstance(parent(model, path), nn.MultiheadAttention) for path in layer.paths):
        return "nn.MultiheadAttention takes the weight and never calls the layer"
    if getattr(module.forward, "__func__", None) is not getattr(plain_class(module), "forward", 0):
        return "its own forward method would be lost"
    if module._forward_hooks or module._forward_pre_hooks or is_parametrized(module):
        return "its hooks or parametrizations would be lost"
    return ""


def replacement(
    layer: Layer, operation: Operation, weight: torch.Tensor, split_outliers: bool
) -> Linear:
    can_split = not isinstance(weight, PackedWeight) and not layer.is_transposed
    should_split = split_outliers and "+outliers" not in operation.format
    new = (TiedLinear if can_split and should_split else Linear)(operation, weight, layer.bias)
    new.training = layer.module.training
    return new
