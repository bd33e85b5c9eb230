"""Swaps a model's linear layers for a bundle's."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from opscope import Bundle, Error, Operation
from opscope._tensors import DTYPES
from opscope.torch._layers import Layer, Rename, find_layers, plain_class, stored_names
from opscope.torch._linear import Linear, TiedLinear
from opscope.torch._weight import PackedWeight

PROBE_ROWS = 16
# Unrelated weights differ by 1 or more, and the coarsest format loses 0.6.
LOOSEST_TOLERANCE = 0.8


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

    A path is opened for the model's device. `exclude` has globs of layers to leave. `rename` turns
    a parameter's name into the bundle's, where dropping or adding a prefix does not.

    A layer's output on a probe may differ from the bundle's by `tolerance`, which by default
    follows from the bundle's recorded error. If any does not fit, this raises and changes nothing.

    With `split_outliers`, a layer that is tied to an embedding uses that for its input's outliers.
    """
    layers = find_layers(model)
    if not layers:
        raise Error("the model contains no nn.Linear or Conv1D; it may have been swapped already")
    if not isinstance(bundle, Bundle):
        bundle = Bundle(bundle, device=str(next(layers[0].module.parameters()).device))
    globs = [exclude] if isinstance(exclude, str) else list(exclude)

    chosen, left = [], {}
    for layer, names in zip(layers, stored_names(layers, bundle, rename), strict=True):
        if reason := reason_to_leave(model, layer, globs, names):
            left[layer.name] = reason
        else:
            check(layer, bundle[names[0]], bundle.device, tolerance)
            chosen.append((layer, bundle[names[0]]))
    swapped = {layer.name: operation.name for layer, operation in chosen}
    used = set(swapped.values())
    report = Report(swapped, left, [name for name in bundle if name not in used])
    if not chosen:
        raise Error(f"the bundle fits none of the model's layers; see `rename`.\n{report}")

    leaving = {f"{path}.weight" for layer, _ in chosen for path in layer.paths}
    for layer, operation in chosen:
        is_tied = not leaving.issuperset(layer.weight_names)
        new = replacement(layer, operation, is_tied, split_outliers)
        for path in layer.paths:
            setattr(parent(model, path), path.rpartition(".")[2], new)
    return report


def parent(model: nn.Module, path: str) -> nn.Module:
    return model.get_submodule(path.rpartition(".")[0])


def reason_to_leave(model: nn.Module, layer: Layer, globs: list[str], names: list[str]) -> str:
    module = layer.module
    if any(fnmatchcase(path, glob) for path in layer.paths for glob in globs):
        return "excluded"
    if not names:
        return "not in the bundle"
    if any(isinstance(parent(model, path), nn.MultiheadAttention) for path in layer.paths):
        return "nn.MultiheadAttention takes the weight and never calls the layer"
    if getattr(module.forward, "__func__", None) is not getattr(plain_class(module), "forward", 0):
        return "its own forward method would be lost"
    if module._forward_hooks or module._forward_pre_hooks or is_parametrized(module):
        return "its hooks or parametrizations would be lost"
    return ""


def check(layer: Layer, operation: Operation, device: str, tolerance: float | None) -> None:
    matrix = layer.weight.T if layer.is_transposed else layer.weight
    if matrix.shape != (operation.rows, operation.cols):
        raise Error(
            f"{layer.name} is {matrix.shape[0]} x {matrix.shape[1]}, but the bundle's "
            f"{operation.name} is {operation.rows} x {operation.cols}"
        )
    if matrix.device != torch.device(device):
        raise Error(f"{layer.name} is on {matrix.device}, but the bundle was opened for {device}")
    if tolerance is None:
        recorded = math.inf if operation.weight_error is None else operation.weight_error
        tolerance = min(2 * recorded + 0.02, LOOSEST_TOLERANCE)
    if tolerance < math.inf and not (error := probe(matrix, operation)) <= tolerance:
        raise Error(
            f"{layer.name} and the bundle's {operation.name} differ by {error:.3g}, and "
            f"`tolerance` is {tolerance:.3g}; was the bundle made from other weights?"
        )


def probe(matrix: torch.Tensor, operation: Operation) -> float:
    """The relative error on random signs, which no activation type rounds."""
    generator = torch.Generator().manual_seed(0)
    bits = torch.randint(2, (PROBE_ROWS, operation.cols), generator=generator, device="cpu")
    x = (2 * bits - 1).to(matrix.device, torch.float32)
    wanted = x @ matrix.detach().float().T
    difference = float((operation(x.to(DTYPES[operation.dtype])) - wanted).norm())
    return difference / max(float(wanted.norm()), torch.finfo().tiny)


def replacement(layer: Layer, operation: Operation, is_tied: bool, split_outliers: bool) -> Linear:
    weight = layer.weight
    if not is_tied:
        weight = PackedWeight(operation, weight, layer.is_transposed)
        weight.requires_grad_(layer.weight.requires_grad)
    kind = TiedLinear if is_tied and split_outliers and not layer.is_transposed else Linear
    new = kind(operation, weight, layer.bias)
    new.training = layer.module.training
    return new
