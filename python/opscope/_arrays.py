"""What a product needs to know of NumPy's arrays. _tensors.py has the same for PyTorch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opscope._layout import Rows, row_stride
from opscope._manifest import DTYPE_NAMES


def locate(name: str, array: object, dtype: str, gpu: int | None) -> Rows | None:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, as x is, not {type(array).__name__}")
    if gpu is not None:
        raise TypeError(f"{name} is a NumPy array, but the bundle needs a tensor on cuda:{gpu}")
    if array.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, not {array.dtype}")
    flags = array.flags
    if not flags.aligned:
        return None
    stride = 0 if flags.c_contiguous else row_stride(array.shape, array.strides, array.itemsize)
    return None if stride is None else (array.ctypes.data, stride)


def compact(array: NDArray[Any]) -> NDArray[Any]:
    return array.copy(order="C")


def as_weights(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind != "f" and array.dtype.name != "bfloat16":
        raise TypeError(f"weights must be floats, not {array.dtype}")
    is_usable = array.dtype.isnative and array.dtype.name in DTYPE_NAMES.values()
    return array if is_usable else array.astype(np.float32)


def empty(like: NDArray[Any], shape: tuple[int, ...]) -> tuple[NDArray[Any], Rows]:
    array = np.empty(shape, like.dtype)
    return array, (array.ctypes.data, 0)


def will_write(out: NDArray[Any]) -> None:
    if not out.flags.writeable:
        raise ValueError("out is read-only")


def threads() -> int:
    return 0
