"""Refuses to convert a model's activations to a type that does not hold them."""

import torch

from opscope import Error, Operation
from opscope._manifest import DTYPE_NAMES
from opscope._tensors import DTYPES

IO_TYPE_OPTIONS = {DTYPES[name]: option for option, name in DTYPE_NAMES.items()}


def require_no_narrowing(what: str, dtype: torch.dtype, operation: Operation) -> None:
    """bf16 has more range and f16 more precision, so neither holds the other."""
    kernel_dtype = DTYPES[operation.dtype]
    if dtype is kernel_dtype or dtype.itemsize < kernel_dtype.itemsize:
        return
    overflows = kernel_dtype is torch.float16
    option = IO_TYPE_OPTIONS.get(dtype)
    raise Error(
        f"{what} is {str(dtype).removeprefix('torch.')}, but the bundle's X and Y are "
        f"{operation.dtype}, which {'overflows past 65504' if overflows else 'is less precise'}; "
        f"{f'generate the bundle with --io-type {option}, ' if option else ''}cast the model to "
        f"{operation.dtype} before the swap, or pass `allow_narrowing=True`"
    )
