"""Checks that a bundle's tensor fits a layer, and was made from that layer's own weight."""

import math
from typing import NoReturn

import torch

from opscope import Error, Operation
from opscope._tensors import DTYPES
from opscope.torch import _compare
from opscope.torch._compare import lossless_half_types, norm, unit_roundoff
from opscope.torch._layers import Layer
from opscope.torch._sketch import SAME_SOURCE_DISTANCE, sketch, source_distance

# Dequantizers order their f32 products differently, which also tips a few 16-bit roundings.
DEQUANTIZED_F32, DEQUANTIZED_HALF = 2e-6, 1e-4


def check(layer: Layer, operation: Operation, device: str, tolerance: float | None) -> None:
    matrix = layer.matrix
    if matrix.shape != (operation.rows, operation.cols):
        raise Error(
            f"{layer.name} is {matrix.shape[0]} x {matrix.shape[1]}, but the bundle's "
            f"{operation.name} is {operation.rows} x {operation.cols}"
        )
    if matrix.device != torch.device(device):
        raise Error(f"{layer.name} is on {matrix.device}, but the bundle was opened for {device}")
    if not matrix.is_floating_point():
        raise Error(f"{layer.name} holds {matrix.dtype} codes; load the model dequantized")
    if tolerance is None:
        require_source(layer, operation)
    elif tolerance != math.inf:
        require_within(layer, operation, tolerance, "was the bundle made from other weights?")


def require_within(layer: Layer, operation: Operation, limit: float, question: str) -> None:
    if _compare.estimated_error(layer.matrix, operation) <= limit:
        return
    # An estimate may be unlucky, so it refuses nothing.
    if not (error := _compare.measured_error(layer.matrix, operation)) <= limit:
        raise Error(
            f"{layer.name} and the bundle's {operation.name} differ by {error:.3g}, and the limit "
            f"is {limit:.3g}; {question}"
        )


def require_source(layer: Layer, operation: Operation) -> None:
    entry = operation._manifest_entry
    matrix = as_saved(layer.matrix, entry.source_dtype)
    distance = source_distance(sketch(matrix), operation) if entry.sketches else math.inf
    if distance <= SAME_SOURCE_DISTANCE:
        fits = True
    elif entry.sketches and entry.source_dtype:
        fits = False
    elif not entry.weight_error:
        fits = _compare.is_rounding_of_kernel(matrix, operation)
    elif entry.sketches:
        fits = distance <= (DEQUANTIZED_HALF if lossless_half_types(matrix) else DEQUANTIZED_F32)
    elif _compare.keeps_identity(operation):
        fits = _compare.has_recorded_error(matrix, operation, entry.weight_error)
    else:
        raise Error(
            f"the manifest has no sketch of {operation.name}, and its rounded activations would "
            f"hide a fine-tune of {layer.name}; generate the bundle again, or pass a `tolerance`"
        )
    if not fits:
        refuse(layer, operation, distance)
    # A sketch speaks only for the manifest, and the weights file might be another's.
    limit = _compare.error_limit(operation, _compare.loading_error(matrix))
    require_within(layer, operation, limit, "is the weights file the one that its manifest lists?")


def as_saved(matrix: torch.Tensor, source_dtype: str | None) -> torch.Tensor:
    """Rounds an f32 model that was saved in 16 bits to make the bundle.

    What that drops is noise of a known size. A model that was loaded from the 16 bits and then
    changed by less than a step drops something smaller, or something that follows the weights.
    """
    if source_dtype in (None, "float32") or matrix.element_size() <= 2:
        return matrix
    rounded = matrix.to(DTYPES[source_dtype])
    dropped = matrix - rounded
    size, dropped_size = norm(matrix), norm(dropped)
    is_noise = abs(float((dropped * matrix).sum())) < 0.5 * dropped_size * size
    is_full_size = dropped_size > 0.3 * unit_roundoff(rounded.dtype) * size
    return rounded if is_noise and is_full_size else matrix


def refuse(layer: Layer, operation: Operation, distance: float) -> NoReturn:
    error = _compare.measured_error(layer.matrix, operation)
    accept = f"use it all the same with a `tolerance` (this layer needs over {error:.3g})"
    if operation.weight_error is None:
        raise Error(
            f"no manifest.json beside the weights says what {operation.name} was made from, so "
            f"{layer.name} might lose a fine-tune; restore the manifest, or {accept}"
        )
    amount = f", about {distance:.1g} away" if math.isfinite(distance) else ""
    raise Error(
        f"the bundle's {operation.name} was made from other weights than those of {layer.name}"
        f"{amount}; make the bundle from this model, give the layer to `exclude`, or {accept}"
    )
