"""Compares a layer's weight with what a bundle's kernel multiplies by."""

import math
import re
from collections.abc import Iterator

import torch

from opscope import Operation
from opscope._tensors import DTYPES

MIN_PROBE_TOKENS, MIN_PROBE_OUTPUTS = 32, 512
COLUMNS_AT_ONCE = 256
MARGIN = 1.25  # over the recorded error, which the probe only estimates
KERNEL_ROUNDING = 0.002  # of sums, and of a GPU's 16-bit operands
INT8_ROUNDING = 0.01
INT16_STEP = 2.0**-14  # of the largest weight that shares a scale
F32_NOISE = 4e-7  # a few roundings of a code times its scales
F16_SUBNORMAL_ERROR = 2.0**-25


def unit_roundoff(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) / 2


def lossless_half_types(matrix: torch.Tensor) -> set[torch.dtype]:
    """The 16-bit types that the values may have been rounded to, whatever type they have now."""
    halves = torch.bfloat16, torch.float16
    return {dtype for dtype in halves if torch.equal(matrix.to(dtype).to(matrix.dtype), matrix)}


def loading_error(matrix: torch.Tensor) -> float:
    """A bound on the relative error of having rounded weights to these. f16 has few digits for
    values under 6e-5."""
    types = {matrix.dtype} | lossless_half_types(matrix)
    subnormal = F16_SUBNORMAL_ERROR * math.sqrt(matrix.numel()) if torch.float16 in types else 0
    return math.hypot(2 * max(map(unit_roundoff, types)), ratio(subnormal, norm(matrix)))


def activation_rounding(operation: Operation) -> float:
    """No activation type rounds 1 or -1, unless X is first scaled by column."""
    if "column-scales" not in operation._manifest_entry.storage or operation.activations == "float":
        return 0
    small_float = re.search(r"e\dm(\d)", operation.activations)
    return 0.5 ** int(small_float[1]) if small_float else INT8_ROUNDING


def keeps_identity(operation: Operation) -> bool:
    """Whether the rounding of activations leaves a product with the identity as it is."""
    if operation.activations == "float":
        return True
    is_exact = operation.activations.startswith("int8") or not activation_rounding(operation)
    return is_exact and "lowrank" not in operation.format


def output_rounding(operation: Operation, device: torch.device) -> float:
    """What Y's type and a GPU's operands add to f32's own rounding."""
    io = 0 if operation.dtype == "float32" else unit_roundoff(DTYPES[operation.dtype])
    return math.hypot(io, 0 if device.type == "cpu" else KERNEL_ROUNDING)


def error_limit(operation: Operation, roundoff: float) -> float:
    """How far the kernel's products may be from those of its source, rounded by `roundoff`."""
    kernel = KERNEL_ROUNDING, activation_rounding(operation), unit_roundoff(DTYPES[operation.dtype])
    return math.hypot(MARGIN * (operation.weight_error or 0), roundoff, *kernel)


def random_signs(rows: int, cols: int, device: torch.device) -> torch.Tensor:
    bits = torch.randint(2, (rows, cols), generator=torch.Generator().manual_seed(0), device="cpu")
    return (2 * bits - 1).to(device, torch.float32)


def layer_matmul(x: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    with torch.autocast(matrix.device.type, enabled=False):
        return x @ matrix.float().T


def kernel_matmul(x: torch.Tensor, operation: Operation) -> torch.Tensor:
    return operation(x.to(DTYPES[operation.dtype])).float()


def estimated_error(matrix: torch.Tensor, operation: Operation) -> float:
    """The product's relative error on random signs, which is near that of the weights."""
    rows = max(MIN_PROBE_TOKENS, MIN_PROBE_OUTPUTS // operation.rows)
    x = random_signs(rows, operation.cols, matrix.device)
    expected = layer_matmul(x, matrix)
    return ratio(norm(kernel_matmul(x, operation) - expected), norm(expected))


def differences(
    matrix: torch.Tensor, operation: Operation
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Blocks of the matrix's columns, as rows, each with what the kernel's weights add to it."""
    for first in range(0, operation.cols, COLUMNS_AT_ONCE):
        columns = matrix.T[first : first + COLUMNS_AT_ONCE].float()
        x = columns.new_zeros((len(columns), operation.cols))
        x.diagonal(first).fill_(1)
        yield columns, kernel_matmul(x, operation) - columns


def measured_error(matrix: torch.Tensor, operation: Operation) -> float:
    error = math.hypot(*(norm(difference) for _, difference in differences(matrix, operation)))
    return ratio(error, norm(matrix))


def is_rounding_of_kernel(matrix: torch.Tensor, operation: Operation) -> bool:
    """Whether each value is the kernel's, but for a dequantizer's arithmetic.

    That may round the code, the scale and their product. An offset must be added in f32: allowing
    for 16 bits of cancellation would also hide a fine-tune.
    """
    halves = lossless_half_types(matrix)
    roundoff = max(map(unit_roundoff, halves), default=F32_NOISE)
    if keeps_identity(operation):
        roundoff = math.hypot(roundoff, output_rounding(operation, matrix.device))
    else:
        roundoff = error_limit(operation, roundoff)
    peaks = matrix.abs().amax(1).float()
    floor = peaks * 4 * F32_NOISE
    if operation.activations == "int16":
        has_one_scale = re.fullmatch(r"lut\d", operation.format)
        floor += INT16_STEP * (peaks.max() if has_one_scale else peaks)
    if torch.float16 in halves | {DTYPES[operation.dtype]}:
        floor += 2 * F16_SUBNORMAL_ERROR
    return all(
        (difference.abs() <= 4 * roundoff * columns.abs() + floor).all()
        for columns, difference in differences(matrix, operation)
    )


def has_recorded_error(matrix: torch.Tensor, operation: Operation, recorded: float) -> bool:
    """Whether the kernel's weights are exactly as far from these as they were from their source.

    The two agree to about six digits, so this sees changes far smaller than the error itself.
    Rounding the source on loading, or the kernel's outputs, adds noise of a known size.
    """
    source = operation._manifest_entry.source_dtype
    halves = lossless_half_types(matrix) - {DTYPES[source or "float32"]}
    on_loading = max(map(unit_roundoff, halves), default=0)
    roundoff = math.hypot(on_loading, output_rounding(operation, matrix.device))
    floor = F16_SUBNORMAL_ERROR if torch.float16 in halves | {DTYPES[operation.dtype]} else 0
    error = noise = crossed = 0.0
    for columns, difference in differences(matrix, operation):
        deviations = (roundoff * columns.abs() + floor).double() / math.sqrt(3)
        error = math.hypot(error, norm(difference))
        noise = math.hypot(noise, norm(deviations))
        crossed = math.hypot(crossed, norm(deviations * difference))
    size = norm(matrix)
    expected = recorded * size
    # The noise adds its square, and twice its products with the error and with the weights' norm.
    spread = 2 * (crossed + recorded**2 * roundoff * norm(matrix.double().square()))
    allowed = noise**2 + 6 * spread + F32_NOISE * size * (error + expected)
    return abs(error**2 - expected**2) <= allowed


def norm(values: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(values, dtype=torch.float64))


def ratio(difference: float, size: float) -> float:
    return difference / max(size, float(torch.finfo().tiny))
