"""A swapped or quantized layer's weight, for code that reads it or tries to change it."""

from __future__ import annotations

import warnings
from typing import Any, NoReturn, Protocol

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


class Source(Protocol):
    """Where the weights are."""

    @property
    def name(self) -> str: ...

    def dequantize(self, dtype: torch.dtype) -> torch.Tensor:
        """A matrix, in the order that the layer stores it."""

    def refuse_change(self) -> NoReturn: ...


class PackedWeight(torch.Tensor):
    """Has the weight's shape, type and device, and no storage. It is dequantized when used.

    Having a __torch_function__ also turns away PyTorch's fused transformer paths, which would take
    the weights and never call the layer.
    """

    source: Source
    viewed: torch.Tensor | None = None  # the values, if this is a view of the weight

    def __new__(cls, source: Source, like: torch.Tensor, device: torch.device) -> PackedWeight:
        self: PackedWeight = torch.Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), dtype=like.dtype, device=device
        )
        self.source = source
        return self

    def __repr__(self) -> str:  # type: ignore[override, unused-ignore]
        if self.viewed is not None:
            return repr(self.viewed)
        return f"<PackedWeight: {self.source.name}>"

    def __deepcopy__(self, memo: object) -> PackedWeight:
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Results stay plain tensors."""
        if func == torch.Tensor.data.__set__ and isinstance(args[0], cls):
            args[0].source.refuse_change()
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
                        leaf.source.refuse_change()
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
            wrap = type(self)(self.source, like, like.device)
        wrap.viewed = viewed
        return wrap

    def dequantize(self) -> torch.Tensor:
        if self.viewed is not None:
            return self.viewed
        warnings.warn(
            f"the values of {self.source.name} are read outside its layer, so it is decoded "
            "each time, which is slow; give the layer to `exclude`",
            stacklevel=1,
        )
        values = torch.empty_strided(
            self.shape, self.stride(), dtype=self.dtype, device=self.device
        )
        return values.copy_(self.source.dequantize(self.dtype).reshape(self.shape))
