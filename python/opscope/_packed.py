"""Quantizes a matrix in memory. The result is the bytes of a weights file with that one tensor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opscope import _native
from opscope._bundle import IO_TYPES, Instance, Operation, SharedInstance, library_for, readable
from opscope._manifest import ManifestEntry
from opscope._native import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

ALIGNMENT = 64


class Quantized(NamedTuple):
    file: bytearray
    weight_error: float
    remark: str  # a warning about a format that was named, or empty


@contextmanager
def floats_of(matrix: Any, is_transposed: bool = False) -> Iterator[tuple[_native.Floats, int]]:
    """Describes a matrix for the extension, and gives the threads to use on it."""
    library = library_for(matrix, "weights")
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"weights must be a matrix, and not of shape {tuple(matrix.shape)}")
    matrix = library.as_weights(matrix)
    dtype = str(matrix.dtype).removeprefix("torch.")
    matrix, rows = readable(library, "weights", matrix, dtype, None)
    shape = tuple(matrix.shape[::-1] if is_transposed else matrix.shape)
    yield (rows, shape, IO_TYPES.index(dtype), int(is_transposed)), library.threads()


def quantize_matrix(
    weights: Any,
    format: str | None = None,
    max_error: float | None = None,
    *,
    is_transposed: bool = False,
    storage: str | None = None,
    calibration: _native.Calibration | None = None,
) -> Quantized:
    """`weights` is N x K, or K x N if it `is_transposed`. A size plan gives the `storage`."""
    if max_error is not None and not max_error >= 0:
        raise ValueError(f"max_error must be 0 or more, not {max_error}")
    budget = -1 if max_error is None else max_error
    with floats_of(weights, is_transposed) as (floats, threads):
        try:
            return Quantized(
                *_native.quantize(floats, format, budget, storage, calibration, threads)
            )
        except Error as failure:
            raise Error(str(failure).replace("--max-error", "max_error")) from None


def pack(
    weights: NDArray[Any] | Tensor, format: str | None = None, *, max_error: float | None = None
) -> Operation:
    """Quantizes an N x K matrix of floats, and gives its product on the CPU, for float32 X and Y.

    With no `format`, it takes the smallest of the built-in ones whose error is within `max_error`,
    which is 0.02 by default. A named format is held only to a `max_error` that is given.
    """
    quantized = quantize_matrix(weights, format, max_error)
    size = len(quantized.file)
    memory = np.empty(size + ALIGNMENT, np.uint8)
    memory = memory[-memory.ctypes.data % ALIGNMENT :][:size]
    memory[:] = np.frombuffer(quantized.file, np.uint8)
    binding = _native.bind_packed(memory, (memory.ctypes.data, size))
    operation = Operation(
        SharedInstance(Instance(binding, None)), 0, {"": ManifestEntry(quantized.weight_error)}
    )
    operation.name = "weights"
    return operation
