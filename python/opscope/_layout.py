"""Whether an array's strides are those of a matrix that libopscope can use in place."""

from collections.abc import Sequence

# The first element's address, and the elements from one row to the next, or 0 if there is no gap.
Rows = tuple[int, int]


def row_stride(shape: Sequence[int], strides: Sequence[int], element: int = 1) -> int | None:
    """The elements between rows, if rows are dense, evenly spaced, ascending and apart.

    `element` is the size of one in the units of `strides`. A dimension of 1 may have any stride.
    """
    if shape[-1] > 1 and strides[-1] != element:
        return None
    leading = [pair for pair in zip(shape[:-1], strides[:-1], strict=True) if pair[0] > 1]
    if not leading:
        return shape[-1]
    between_rows = expected = leading[-1][1]
    for size, stride in reversed(leading):
        if stride != expected:
            return None
        expected *= size
    if between_rows % element or between_rows < shape[-1] * element:
        return None
    return between_rows // element


def span(rows: Rows, count: int, length: int, element: int) -> range:
    """The addresses from the first row's start to the last row's end."""
    address, stride = rows
    return range(address, address + ((count - 1) * (stride or length) + length) * element)


def overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop
