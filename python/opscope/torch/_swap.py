"""Swaps a model's linear layers for a bundle's."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from opscope import Bundle, Error, Operation
from opscope.torch._check import check
from opscope.torch._layers import (
    Layer,
    Rename,
    abbreviate,
    describe_left,
    find_excluded,
    find_layers,
    parent,
    plain_class,
    reason_to_keep_forward,
    stored_names,
)
from opscope.torch._linear import BundledSource, Linear, TiedLinear
from opscope.torch._match_by_value import Candidate, count_same_shapes, match_by_value, rearranged
from opscope.torch._narrowing import require_no_narrowing
from opscope.torch._weight import PackedWeight

NamedLayers = list[tuple[Layer, list[str]]]  # each layer, with its tensors in the bundle
NOT_IN_BUNDLE = "not in the bundle"


@dataclass(frozen=True)
class Report:
    """What `swap` did. Printing it gives a summary."""

    swapped: dict[str, str]  # each layer's tensor in the bundle
    left: dict[str, str]  # why each of the other linear layers stays
    unused: list[str]  # the bundle's other tensors

    def __str__(self) -> str:
        lines = [f"Swapped {len(self.swapped)} of {len(self.swapped) + len(self.left)} layers."]
        lines += describe_left(self.left)
        if self.unused:
            lines.append(f"No layer uses the bundle's {abbreviate(self.unused)}.")
        return "\n".join(lines)


def swap(
    model: nn.Module,
    bundle: Bundle | str | os.PathLike[str],
    *,
    exclude: str | Iterable[str] = (),
    rename: Rename | None = None,
    tolerance: float | None = None,
    allow_narrowing: bool = False,
    split_outliers: bool = True,
) -> Report:
    """Replaces each nn.Linear and Conv1D in `model` that the bundle has weights for, in place.

    A path is opened for the model's device. `exclude` has globs of the layers, or weights, to
    leave. Layers are found by name, and failing that by their values; or only by `rename`, which
    turns a parameter's name into the bundle's.

    Each layer's weight must be the one that the bundle was made from; or, with `tolerance`, within
    that of the bundle's. The bundle's X and Y must hold the model's type, unless `allow_narrowing`.
    If anything does not fit, this raises and changes nothing.

    With `split_outliers`, a layer that is tied to an embedding uses that for its input's outliers,
    unless its format has `+outliers`.
    """
    layers = find_layers(model)
    if not layers:
        raise Error("the model contains no nn.Linear or Conv1D; it may have been swapped already")
    if not isinstance(bundle, Bundle):
        bundle = Bundle(bundle, device=str(next(layers[0].module.parameters()).device))
    named = find_tensors(model, layers, bundle, rename)
    aliases = {layer.name: [*layer.paths, *layer.weight_names, *names] for layer, names in named}
    excluded = find_excluded(aliases, exclude)

    chosen, left = [], {}
    for layer, names in named:
        if reason := "excluded" if layer.name in excluded else reason_to_leave(model, layer, names):
            left[layer.name] = reason
            continue
        operation = bundle[names[0]]
        if not allow_narrowing:
            require_no_narrowing(layer.name, layer.weight.dtype, operation)
        check(layer, operation, bundle.device, tolerance)
        chosen.append((layer, operation))
    swapped = {layer.name: operation.name for layer, operation in chosen}
    used = set(swapped.values())
    report = Report(swapped, left, [name for name in bundle if name not in used])
    if not chosen:
        raise Error(f"the bundle fits none of the model's layers; see `rename`.\n{report}")
    require_none_missed(model, named, bundle, report)

    install(model, chosen, allow_narrowing, split_outliers)
    return report


def find_tensors(
    model: nn.Module, layers: list[Layer], bundle: Bundle, rename: Rename | None
) -> NamedLayers:
    named = list(zip(layers, stored_names(layers, bundle, rename), strict=True))
    if rename:
        return named
    nameless = [layer for layer, names in named if not names and layer.has_float_weight]
    pairs = match_by_value(nameless, unclaimed(model, named, bundle)) if nameless else {}
    return [
        (layer, [pairs[layer.name]] if layer.name in pairs else names) for layer, names in named
    ]


def unclaimed(model: nn.Module, named: NamedLayers, bundle: Bundle) -> list[Candidate]:
    """An embedding's tensor counts as claimed, though an untied head may be much like it."""
    claimed = {name for _, names in named for name in names}
    for path, module in model.named_modules():
        if isinstance(module, nn.Embedding):
            suffix = f".{path}.weight"
            claimed |= {
                name for name in bundle if suffix.endswith(f".{name}") or name.endswith(suffix)
            }
    return [Candidate(bundle[name], bundle.device) for name in bundle if name not in claimed]


def require_none_missed(
    model: nn.Module, named: NamedLayers, bundle: Bundle, report: Report
) -> None:
    """A bundle may lack some layers, and hold weights that the model lacks, such as another head's.
    It may not hold the weights of the very layers that are left."""
    missing = [
        layer
        for layer, _ in named
        if report.left.get(layer.name) == NOT_IN_BUNDLE and layer.has_float_weight
    ]
    unused = unclaimed(model, named, bundle) if missing else []
    for layer_name, tensor_name in rearranged(missing, unused):
        raise Error(
            f"{layer_name} would be left, though the bundle's {tensor_name} has its weights, "
            "perhaps fused, split or reordered; make the bundle from the model's own state_dict, "
            f"correct `rename`, or give such layers to `exclude`.\n{report}"
        )
    # A part of a model is held only to the tensors under its own prefix.
    prefix = next(
        (
            names[0].removesuffix(name)
            for layer, names in named
            for name in layer.weight_names
            if names and names[0].endswith(name)
        ),
        "",
    )
    unused = [candidate for candidate in unused if candidate.operation.name.startswith(prefix)]
    if count_same_shapes(missing, unused) >= max(2, len(report.swapped)):
        raise Error(
            "layers would be left while the bundle's weights of their shapes go unused; make the "
            f"bundle from this model, pass `rename`, or give those layers to `exclude`.\n{report}"
        )


def install(
    model: nn.Module,
    chosen: list[tuple[Layer, Operation]],
    allow_narrowing: bool,
    split_outliers: bool,
) -> None:
    leaving = {f"{path}.weight" for layer, _ in chosen for path in layer.paths}
    packed_weights: dict[int, PackedWeight] = {}  # layers that shared a weight still do
    for layer, operation in chosen:
        weight = layer.weight
        if leaving.issuperset(layer.weight_names):
            packed = PackedWeight(
                BundledSource(operation, weight.device, layer.is_transposed), weight, weight.device
            )
            weight = packed_weights.setdefault(
                id(weight), packed.requires_grad_(weight.requires_grad)
            )
        new = replacement(layer, operation, weight, split_outliers)
        new.allow_narrowing = allow_narrowing
        for path in layer.paths:
            setattr(parent(model, path), path.rpartition(".")[2], new)


def reason_to_leave(model: nn.Module, layer: Layer, names: list[str]) -> str:
    module = layer.module
    if not names:
        return NOT_IN_BUNDLE
    if reason := reason_to_keep_forward(model, module, layer.paths, plain_class(module)):
        return reason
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
