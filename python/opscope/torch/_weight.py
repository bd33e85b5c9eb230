"""What stands in for a swapped layer's weight, for code that reads it."""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from opscope import Error, Operation
from opscope._tensors import DTYPES


class PackedWeight(torch.Tensor):
    """Has the weight's shape, type and device, and no storage. Its values are decoded when used.

    Having a __torch_function__ also turns away PyTorch's fused transformer paths, which would take
    the weights and never call the layer.
    """

    operation: Operation
    is_transposed: bool

    def __new__(cls, operation: Operation, like: torch.Tensor, is_transposed: bool) -> PackedWeight:
        self: PackedWeight = torch.Tensor._make_wrapper_subclass(
            cls, like.shape, dtype=like.dtype, device=like.device
        )
        self.operation = operation
        self.is_transposed = is_transposed
        return self

    def __repr__(self) -> str:  # type: ignore[override, unused-ignore]
        return f"<PackedWeight {self.operation.name}: {self.operation.format}>"

    def __deepcopy__(self, memo: object) -> PackedWeight:
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Results stay plain tensors."""
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override, unused-ignore]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func._schema.is_mutable and isinstance(args[0], cls):
            raise Error(f"{args[0].operation.name} is in a bundle, and cannot be changed")
        if func is torch.ops.aten.detach.default:  # as `.data` calls it
            return cls(args[0].operation, args[0], args[0].is_transposed)
        args, kwargs = tree_map_only(cls, cls.decode, (args, kwargs or {}))
        return func(*args, **kwargs)

    def decode(self) -> torch.Tensor:
        warnings.warn(
            f"the values of {self.operation.name} are read outside its layer, so it is decoded "
            "each time, which is slow; give the layer to swap's `exclude`",
            stacklevel=1,
        )
        dtype = DTYPES[self.operation.dtype]
        columns = self.operation(torch.eye(self.operation.cols, dtype=dtype, device=self.device))
        return (columns if self.is_transposed else columns.T).contiguous().to(self.dtype)
