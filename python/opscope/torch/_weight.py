"""A swapped layer's weight, for code that reads it or tries to change it."""

from __future__ import annotations

import warnings
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from opscope import Error, Operation
from opscope._tensors import DTYPES


def refuse_change(operation: Operation) -> NoReturn:
    raise Error(
        f"{operation.name} is in a bundle, and cannot be changed; change, resize or cast the model "
        "before the swap, and make the bundle from that or give the layer to `exclude`"
    )


class PackedWeight(torch.Tensor):
    """Has the weight's shape, type and device, and no storage. It is dequantized when used.

    Having a __torch_function__ also turns away PyTorch's fused transformer paths, which would take
    the weights and never call the layer.
    """

    operation: Operation
    is_transposed: bool
    viewed: torch.Tensor | None = None  # the values, if this is a view of the weight

    def __new__(cls, operation: Operation, like: torch.Tensor, is_transposed: bool) -> PackedWeight:
        self: PackedWeight = torch.Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), dtype=like.dtype, device=like.device
        )
        self.operation = operation
        self.is_transposed = is_transposed
        return self

    def __repr__(self) -> str:  # type: ignore[override, unused-ignore]
        if self.viewed is not None:
            return repr(self.viewed)
        return f"<PackedWeight {self.operation.name}: {self.operation.format}>"

    def __deepcopy__(self, memo: object) -> PackedWeight:
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Results stay plain tensors."""
        if func == torch.Tensor.data.__set__ and isinstance(args[0], cls):
            refuse_change(args[0].operation)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override, unused-ignore]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        positional = dict(zip((arg.name for arg in func._schema.arguments), args, strict=False))
        for argument in func._schema.arguments:
            if argument.alias_info and argument.alias_info.is_write:
                for leaf in tree_leaves({**positional, **(kwargs or {})}.get(argument.name)):
                    if isinstance(leaf, cls):
                        refuse_change(leaf.operation)
        first = args[0]
        if func is torch.ops.aten.detach.default and first.viewed is None:  # as `.data` calls it
            return first.wrap(first, None)
        args, kwargs = tree_map_only(cls, cls.dequantize, (args, kwargs or {}))
        result = func(*args, **kwargs)
        if func.is_view and isinstance(first, cls):  # or a write through it would be lost
            return tree_map_only(torch.Tensor, lambda view: first.wrap(view, view), result)
        return result

    def wrap(self, like: torch.Tensor, viewed: torch.Tensor | None) -> PackedWeight:
        with torch.inference_mode(self.is_inference()):  # a view shares its base's version
            wrap = PackedWeight(self.operation, like, self.is_transposed)
        wrap.viewed = viewed
        return wrap

    def dequantize(self) -> torch.Tensor:
        if self.viewed is not None:
            return self.viewed
        warnings.warn(
            f"the values of {self.operation.name} are read outside its layer, so it is decoded "
            "each time, which is slow; give the layer to swap's `exclude`",
            stacklevel=1,
        )
        dtype = DTYPES[self.operation.dtype]
        columns = self.operation(torch.eye(self.operation.cols, dtype=dtype, device=self.device))
        values = torch.empty_strided(
            self.shape, self.stride(), dtype=self.dtype, device=self.device
        )
        return values.copy_(columns if self.is_transposed else columns.T)
