"""Layers whose weights are packed. A layer becomes one by changing its class, so it keeps its
attributes, its hooks and its places in the model."""

from __future__ import annotations

import functools
import math
import weakref
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from opscope import Error
from opscope.torch._layers import is_transposed, plain_class
from opscope.torch._packed_ops import Description, dequantize, describe, multiply, rows
from opscope.torch._weight import PackedWeight

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)

# Tied layers give the same object as their weight, for as long as anyone holds it.
WEIGHTS: weakref.WeakValueDictionary[object, PackedWeight] = weakref.WeakValueDictionary()


class PackedLayer(nn.Module):
    """A base of each layer that `quantize` has packed, beside the layer's own class.

    The buffer `packed` has the weights. A state dict has it under the name `weight`.
    """

    packed: Tensor
    like: Tensor  # empty; its type is the one that the weight would have
    weight_shape: tuple[int, ...]
    matrix_shape: tuple[int, int]  # N and K
    float_class: type[nn.Module]
    is_transposed = False

    @property
    def format(self) -> str:
        return describe(self.packed).format

    @property
    def weight(self) -> Tensor:
        source = PackedSource(self.packed, self.matrix_shape, self.is_transposed)
        if torch.compiler.is_compiling():  # which drops the decoding if only the type is read
            return source.dequantize(self.like.dtype).reshape(self.weight_shape)
        key = id(self.packed), self.like.dtype
        weight = WEIGHTS.get(key)
        if weight is None:
            like = torch.empty(self.weight_shape, dtype=self.like.dtype, device="meta")
            weight = WEIGHTS[key] = QuantizedWeight(source, like, self.packed.device)
            weight._is_param = weight._is_hf_initialized = True  # for transformers to tie it
        return weight

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif (packed := packed_bytes_of(value)) is None:
            refuse_change()
        else:
            require_shape(self.matrix_shape, describe(packed))
            self.packed = packed

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}weight"] = destination.pop(f"{prefix}packed")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any) -> None:
        """The buffer stays the same object, so layers stay tied."""
        _, strict, missing_keys, *_ = arguments
        given = state_dict.pop(f"{prefix}weight", None)
        if given is None:
            missing_keys += [f"{prefix}weight"] * strict
        elif given.is_floating_point():
            refuse_change()
        else:
            require_sound(f"{prefix}weight", self.matrix_shape, given)
            self.packed.data = empty_bytes(len(given)).copy_(given)
        super()._load_from_state_dict(
            {**state_dict, f"{prefix}packed": self.packed}, prefix, *arguments
        )

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Its class was made at run time, so pickle could not find it by name."""
        return new_packed_layer, (self.float_class,), self.__getstate__()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, format={self.format}"


@dataclass(frozen=True)
class PackedSource:
    """What a PackedWeight reads."""

    packed: Tensor
    matrix_shape: tuple[int, int]
    is_transposed: bool

    @property
    def name(self) -> str:
        return f"a quantized weight of {self.matrix_shape[0]} x {self.matrix_shape[1]}"

    def rows(self, indices: Tensor) -> Tensor:
        return rows(self.packed, indices, *self.matrix_shape)

    def dequantize(self, dtype: torch.dtype) -> Tensor:
        matrix = dequantize(self.packed, *self.matrix_shape, dtype)
        return matrix.T if self.is_transposed else matrix

    def refuse_change(self) -> NoReturn:
        refuse_change()


class QuantizedWeight(PackedWeight):
    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """transformers compares an embedding with a head as it loads them, to decide on a tie. That
        takes a few rows at a time, so that neither is ever decoded whole."""
        sources = [arg.source for arg in args if packed_bytes_of(arg) is not None]
        if func is torch.ops.aten.equal.default and len(sources) == 2:
            first, second = sources
            if (args[0].shape, first.is_transposed) == (args[1].shape, second.is_transposed):
                return all(
                    torch.equal(*(w.source.rows(block).to(w.dtype) for w in args))
                    for block in torch.arange(first.matrix_shape[0]).split(256)
                )
        return super().__torch_dispatch__(func, types, args, kwargs)


def packed_bytes_of(weight: object) -> Tensor | None:
    if isinstance(weight, PackedWeight) and weight.viewed is None:
        return getattr(weight.source, "packed", None)
    return None


def refuse_change() -> NoReturn:
    raise Error(
        "a quantized weight cannot be changed; load, change or resize the model before `quantize`, "
        "or give the layer to `exclude`"
    )


def require_shape(shape: tuple[int, int], given: Description) -> None:
    if shape != given[:2]:
        raise Error(
            f"the layer is {shape[0]} x {shape[1]}, and the weights are {given.rows} x {given.cols}"
        )


def require_sound(name: str, shape: tuple[int, int], packed: Tensor) -> None:
    """Checks bytes from outside against their checksums, and that kernels for them are at hand."""
    try:
        require_shape(shape, describe(packed, checks_weights=True))
    except Error as failure:
        raise Error(f"{name}: {failure}".replace("the block of memory", "it")) from None


class PackedLinear(PackedLayer):
    def forward(self, input: Tensor) -> Tensor:
        # Module.__getattr__ would take as long as a small product.
        return multiply(
            input, self._buffers["packed"], self._parameters["bias"], self.matrix_shape[0]
        )


class PackedConv1D(PackedLayer):
    """transformers' Conv1D is a linear layer that stores W as K x N."""

    is_transposed = True

    def forward(self, x: Tensor) -> Tensor:
        return multiply(x, self._buffers["packed"], self._parameters["bias"], self.matrix_shape[0])


class PackedEmbedding(PackedLayer):
    def forward(self, input: Tensor) -> Tensor:
        return rows(self.packed, input, *self.matrix_shape).to(self.like.dtype)


class PackedConvolution(PackedLayer):
    """One whose windows do not overlap. Each is a row of X."""

    def forward(self, input: Tensor) -> Tensor:
        x, channels = windows_of(self, input)
        y = multiply(x, self.packed, self.bias, self.matrix_shape[0]).movedim(-1, channels)
        has_channels_last = (
            input.movedim(channels, -1).is_contiguous() and not input.is_contiguous()
        )
        return y if has_channels_last else y.contiguous()


def windows_of(convolution: nn.Module, input: Tensor) -> tuple[Tensor, int]:
    """The input with each window as a last dimension, and the dimension that had the channels."""
    rank = len(convolution.kernel_size)
    channels = input.ndim - rank - 1
    if channels not in (0, 1):
        raise Error(f"the convolution needs {rank + 1} or {rank + 2} dimensions, not {input.ndim}")
    for i in range(rank):
        input = input.unfold(channels + 1 + i, convolution.kernel_size[i], convolution.stride[i])
    return input.movedim(channels, channels + rank).flatten(channels + rank).contiguous(), channels


def layer_class(module: nn.Module) -> type[nn.Module] | None:
    """The class of PyTorch's or transformers' that the module is an instance of, if we pack it."""
    others = (kind for kind in (nn.Embedding, *CONVOLUTIONS) if isinstance(module, kind))
    return plain_class(module) or next(others, None)


def matrix_shape_of(module: nn.Module) -> tuple[int, int]:
    first, *others = module.weight.shape
    return (others[0], first) if is_transposed(module) else (first, math.prod(others))


@functools.cache
def packed_class(float_class: type) -> type[PackedLayer]:
    """A subclass of nn.Embedding comes first, so that its own forward stays, and calls ours."""
    bases: tuple[type, ...]
    if float_class is nn.Embedding:
        bases = PackedEmbedding, float_class
    elif issubclass(float_class, nn.Embedding):
        bases = float_class, packed_class(nn.Embedding)
    elif issubclass(float_class, CONVOLUTIONS):
        bases = PackedConvolution, float_class
    else:
        bases = PackedLinear if issubclass(float_class, nn.Linear) else PackedConv1D, float_class
    members = {"float_class": float_class, "__module__": "opscope.torch"}
    return type(f"Packed{float_class.__name__}", bases, members)


def new_packed_layer(float_class: type) -> PackedLayer:
    return object.__new__(packed_class(float_class))


def install(module: nn.Module, packed: Tensor, dtype: torch.dtype) -> None:
    """Replaces the module's weight, which may be on the meta device, with `packed`."""
    shapes = tuple(module.weight.shape), matrix_shape_of(module)
    del module.weight
    float_class: type = type(module)
    module.__class__ = packed_class(float_class)
    module.weight_shape, module.matrix_shape = shapes
    module.register_buffer("packed", packed)
    module.register_buffer("like", torch.empty(0, dtype=dtype, device="cpu"), persistent=False)


def empty_bytes(size: int) -> Tensor:
    """They are aligned, and a backward pass may save them."""
    with torch.inference_mode(False):
        return torch.empty(size, dtype=torch.uint8, device="cpu")
