"""Quantizes a model's layers in place, for the built-in kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from opscope import Error, _native
from opscope._packed import quantize_matrix
from opscope.torch._calibration import Calibrations, calibrate
from opscope.torch._layers import describe_left, find_excluded
from opscope.torch._packed_layers import empty_bytes, install
from opscope.torch._packed_ops import describe, require_cpu
from opscope.torch._samples import list_samples
from opscope.torch._saving import mark_as_quantized, require_no_other_quantizer
from opscope.torch._sensitivity import measure_sensitivities
from opscope.torch._shared_weights import SharedWeight, find_weights, reason_to_leave
from opscope.torch._size_plan import SizePlan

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


def quantize(
    model: nn.Module,
    format: str | None = None,
    max_size: str | float | None = None,
    calibration: Iterable[Any] | None = None,
    exclude: str | Iterable[str] = (),
    *,
    max_error: float | None = None,
) -> QuantizationReport:
    """Packs the weights of each linear layer, embedding, and convolution that is a plain product.

    `format` and `max_error` are as for `opscope.pack`. In their place, `max_size` fits the packed
    weights in a size, such as "90M" or "4.5bpw". `calibration` has sample inputs, each for
    `model(x)` or `model(**x)`. `exclude` has globs of the layers, or their weights, to leave. If
    anything fails, this raises and changes nothing.
    """
    if max_size is not None and (format is not None or max_error is not None):
        raise ValueError("max_size decides the formats, so it cannot go with format or max_error")
    require_no_other_quantizer(model)
    weights, left = select_weights(model, exclude)
    samples = [] if calibration is None else list_samples(calibration, "calibration")
    passes = Passes(model, weights, samples)
    storages = {} if max_size is None else plan_sizes(passes, max_size)
    total = sum(weight.matrix.numel() for weight in weights)
    results = {
        weight: pack_weight(weight, total, format, max_error, storages.get(weight), sums)
        for weight, sums in passes
    }

    formats, errors, float_bytes = {}, {}, 0
    for weight in weights:
        packed, error = results[weight]
        formats.update(dict.fromkeys(weight.paths, describe(packed).format))
        errors.update(dict.fromkeys(weight.paths, error))
        float_bytes += weight.first_layer.weight.nbytes
        for layer in weight.layers:
            install(layer, packed, layer.weight.dtype)
    mark_as_quantized(model)
    packed_bytes = sum(packed.nbytes for packed, _ in results.values())
    return QuantizationReport(formats, errors, left, float_bytes, packed_bytes)


def select_weights(
    model: nn.Module, exclude: str | Iterable[str]
) -> tuple[list[SharedWeight], dict[str, str]]:
    """Those to pack, and why each other layer is left."""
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
    for weight in chosen:
        with weight.named_in_errors():
            require_cpu(weight.matrix.device)
    return chosen, left


@dataclass
class Passes:
    """Gives each weight with its calibration. If one pass held them all, it serves again."""

    model: nn.Module
    weights: list[SharedWeight]
    samples: list[Any]
    whole: Calibrations | None = None

    def __iter__(self) -> Iterator[tuple[SharedWeight, _native.Calibration | None]]:
        if self.whole or not self.samples:
            yield from (self.whole or dict.fromkeys(self.weights)).items()
            return
        for calibrations in calibrate(self.model, self.weights, self.samples):
            yield from calibrations.items()
            if len(calibrations) == len(self.weights):
                self.whole = calibrations
            else:
                calibrations.clear()


def plan_sizes(passes: Passes, max_size: str | float) -> dict[SharedWeight, str]:
    plan = SizePlan(passes.model, passes.weights, max_size)
    sensitivities: dict[SharedWeight, float] | None = None
    for weight, calibration in passes:
        if sensitivities is None:  # by now the model is known to take the samples
            sensitivities = measure_sensitivities(passes.model, passes.weights, passes.samples)
        plan.add(weight, calibration, sensitivities.get(weight, 0))
    return plan.allocate()


def pack_weight(
    weight: SharedWeight,
    total: int,
    format: str | None,
    max_error: float | None,
    storage: str | None,
    calibration: _native.Calibration | None,
) -> tuple[torch.Tensor, float]:
    fit = partial(
        quantize_matrix, weight.matrix, is_transposed=weight.is_transposed, calibration=calibration
    )
    is_small_table = not weight.is_multiplied and weight.matrix.numel() < SMALL_TABLE_SHARE * total
    with weight.named_in_errors():
        quantized = fit(format, max_error, storage=storage)
        # A remark is of constant columns, whose rounding can ruin a model.
        if quantized.remark or (is_small_table and (format or max_error)):
            quantized = min(quantized, fit(), key=lambda choice: choice.weight_error)
    values = torch.frombuffer(quantized.file, dtype=torch.uint8)
    return empty_bytes(len(values)).copy_(values), quantized.weight_error
