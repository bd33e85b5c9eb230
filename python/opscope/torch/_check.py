"""Checks that a bundle was made from a layer's own weight."""

import math
import re

import torch

from opscope import Error, Operation
from opscope._tensors import DTYPES
from opscope.torch._layers import Layer

PROBE_ROWS, PROBE_OUTPUTS = 16, 512  # the least of each
COLUMNS_AT_ONCE = 256
MARGIN = 1.25  # over the recorded error, which the probe only estimates
KERNEL_ROUNDING = 0.002  # of sums, and of a GPU's 16-bit operands
INT8_ROUNDING = 0.01
# Unrelated weights differ by 1 or more, and the coarsest format loses 0.6.
BLIND_TOLERANCE = 0.8


def check(layer: Layer, operation: Operation, device: str, tolerance: float | None) -> None:
    matrix = (layer.weight.T if layer.is_transposed else layer.weight).detach()
    if matrix.shape != (operation.rows, operation.cols):
        raise Error(
            f"{layer.name} is {matrix.shape[0]} x {matrix.shape[1]}, but the bundle's "
            f"{operation.name} is {operation.rows} x {operation.cols}"
        )
    if matrix.device != torch.device(device):
        raise Error(f"{layer.name} is on {matrix.device}, but the bundle was opened for {device}")
    if tolerance is None:
        tolerance = default_tolerance(operation, matrix.dtype)
    if tolerance == math.inf or estimated_error(matrix, operation) <= tolerance:
        return
    # An estimate may be unlucky, so it refuses nothing.
    if not (error := measured_error(matrix, operation)) <= tolerance:
        raise Error(
            f"{layer.name} and the bundle's {operation.name} differ by {error:.3g}, and "
            f"`tolerance` is {tolerance:.3g}; was the bundle made from other weights?"
        )


def default_tolerance(operation: Operation, dtype: torch.dtype) -> float:
    if operation.weight_error is None:
        return BLIND_TOLERANCE
    types = (torch.finfo(each).eps / 2 for each in (DTYPES[operation.dtype], dtype))
    roundings = KERNEL_ROUNDING, activation_rounding(operation), *types
    return math.hypot(MARGIN * operation.weight_error, *roundings)


def activation_rounding(operation: Operation) -> float:
    """No activation type rounds 1 or -1, unless X is first scaled by column."""
    if "column-scales" not in operation._storage or operation.activations == "float":
        return 0
    small_float = re.search(r"e\dm(\d)", operation.activations)
    return 0.5 ** int(small_float[1]) if small_float else INT8_ROUNDING


def estimated_error(matrix: torch.Tensor, operation: Operation) -> float:
    """The product's relative error on random signs, which is near that of the weights."""
    shape = max(PROBE_ROWS, PROBE_OUTPUTS // operation.rows), operation.cols
    bits = torch.randint(2, shape, generator=torch.Generator().manual_seed(0), device="cpu")
    x = (2 * bits - 1).to(matrix.device, torch.float32)
    with torch.autocast(matrix.device.type, enabled=False):
        wanted = x @ matrix.float().T
    difference = operation(x.to(DTYPES[operation.dtype])) - wanted
    return ratio(float(difference.norm()), float(wanted.norm()))


def measured_error(matrix: torch.Tensor, operation: Operation) -> float:
    """The weights' relative error, from a product with the identity."""
    difference = size = 0.0
    for first in range(0, operation.cols, COLUMNS_AT_ONCE):
        wanted = matrix.T[first : first + COLUMNS_AT_ONCE].float()
        x = wanted.new_zeros((len(wanted), operation.cols), dtype=DTYPES[operation.dtype])
        x.diagonal(first).fill_(1)
        difference = math.hypot(difference, float((operation(x) - wanted).norm()))
        size = math.hypot(size, float(wanted.norm()))
    return ratio(difference, size)


def ratio(difference: float, size: float) -> float:
    return difference / max(size, float(torch.finfo().tiny))
