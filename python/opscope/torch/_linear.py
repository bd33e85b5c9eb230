"""The layers that `swap` puts in the place of a model's own."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import nn

from opscope import Error, Operation
from opscope._tensors import DTYPES
from opscope.torch._library import define, define_product, needs_backward
from opscope.torch._narrowing import require_no_narrowing
from opscope.torch._weight import PackedWeight
from opscope.torch._write_guard import WriteGuard

# A Gaussian is this many times its mean magnitude once in 6 billion values.
OUTLIER_RATIO = 8
# GPT-2's head has about 6 outliers in a row of X, drawn from 20 or 30 channels.
MAX_KEPT_COLUMNS = 64


# A compiled graph names a layer by its key. That follows from the bundle's weights, so an exported
# program finds the same weights in another process, or none.
LAYERS: weakref.WeakValueDictionary[str, Linear] = weakref.WeakValueDictionary()


def refuse_change(operation: Operation) -> NoReturn:
    raise Error(
        f"{operation.name} is in a bundle, and cannot be changed; change, resize or cast the model "
        "before the swap, and make the bundle from that or give the layer to `exclude`"
    )


def refuse_backward(name: str) -> NoReturn:
    raise Error(
        f"{name} was swapped for a kernel, which has no backward pass; to train what follows it, "
        "run it under torch.no_grad()"
    )


@dataclass(frozen=True)
class BundledSource:
    """What a PackedWeight reads."""

    operation: Operation
    device: torch.device
    is_transposed: bool

    @property
    def name(self) -> str:
        return self.operation.name

    def dequantize(self, dtype: torch.dtype) -> torch.Tensor:
        operation = self.operation
        identity = torch.eye(operation.cols, dtype=DTYPES[operation.dtype], device=self.device)
        columns = operation(identity).to(dtype)
        return columns if self.is_transposed else columns.T

    def refuse_change(self) -> NoReturn:
        refuse_change(self.operation)


def run_swapped(x: torch.Tensor, bias: torch.Tensor | None, key: str, n: int) -> torch.Tensor:
    layer = LAYERS.get(key)
    if layer is None:
        raise Error(
            f"the program needs the layer {key}; swap the same bundle in, and keep that model"
        )
    layer._require_intact(is_compiled=True)
    with torch.no_grad():
        return layer._product(x, bias)


def save_shapes(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.x_shape, ctx.key = inputs[0].shape, inputs[2]


def swapped_backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    """A compiler traces this even if it is never run, so it fails only then."""
    failure = failing_gradient(gradient, ctx.key)
    of_bias = failure.expand(gradient.shape[-1]) if ctx.needs_input_grad[1] else None
    return failure.expand(ctx.x_shape), of_bias, None, None


swapped_linear, swapped_linear_with_backward = define_product(
    "swapped_linear",
    "(Tensor x, Tensor? bias, str key, int n) -> Tensor",
    run_swapped,
    save_shapes,
    swapped_backward,
)
failing_gradient = define(
    "failing_gradient",
    "(Tensor gradient, str key) -> Tensor",
    lambda gradient, key: refuse_backward(key),
    lambda gradient, key: gradient.new_empty(()),
)


class NoBackward(torch.autograd.Function):
    """Joins the graph only to fail there. The weight and bias decide whether it joins."""

    @staticmethod
    def forward(ctx: Any, layer: Linear, x: torch.Tensor, *parameters: object) -> torch.Tensor:
        ctx.tensor_name = layer.operation.name
        ctx.set_materialize_grads(False)  # zeros like the weight would dequantize it
        return layer._multiply(x)

    @staticmethod
    def backward(ctx: Any, *gradients: object) -> NoReturn:
        refuse_backward(ctx.tensor_name)

    @staticmethod
    def jvp(ctx: Any, *tangents: object) -> NoReturn:
        raise Error(f"{ctx.tensor_name} was swapped for a kernel, which would drop the tangent")


class Linear(nn.Module):
    """A linear layer whose product is a bundle's `operation`. Only `swap` makes these: the class
    is public for `isinstance`, and its constructor is not.

    An input of a narrower float type than the bundle's is converted, and the output converted back.
    A wider one is refused, unless `allow_narrowing` is set or autocast would narrow it as much.
    """

    allow_narrowing = False

    def __init__(
        self, operation: Operation, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> None:
        super().__init__()
        self.operation = operation
        self.in_features = operation.cols
        self.out_features = operation.rows
        super().__setattr__("weight", weight)
        self._write_guard = None if isinstance(weight, PackedWeight) else WriteGuard(weight)
        self.bias = bias
        self._dtype = DTYPES[operation.dtype]
        self._register()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._register()

    def _register(self) -> None:
        stem = f"{self.operation.name}@{self.operation._shared.identity}"
        keys = (f"{stem}/{copy}" for copy in itertools.count())
        self._key = next(key for key in keys if LAYERS.setdefault(key, self) is self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and value is not getattr(self, "weight", None):
            refuse_change(self.operation)
        super().__setattr__(name, value)

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.weight, PackedWeight):
            raise Error(
                f"a swapped model cannot be saved, since {self.operation.name} is now only in the "
                "bundle; save it before the swap, or save only the modules that were not swapped"
            )
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        """With `strict=False`, a weight that is no parameter would be dropped without a word."""
        if isinstance(self.weight, PackedWeight) and f"{prefix}weight" in state_dict:
            refuse_change(self.operation)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return repr(self.operation)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_compiling():
            return self._multiply(input)
        self._require_intact(is_compiled=False)
        if torch.is_grad_enabled():
            apply: Callable[..., torch.Tensor] = NoBackward.apply
            return apply(self, input, self.weight, self.bias)
        return self._multiply(input)

    def _require_intact(self, is_compiled: bool) -> None:
        if self._write_guard and not self._write_guard.is_intact(self.weight, is_compiled):
            refuse_change(self.operation)

    def _multiply(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype is not self._dtype and x.is_floating_point():
            if not self.allow_narrowing and self._autocast_dtype(x) is not self._dtype:
                require_no_narrowing(f"the input of {self.operation.name}", x.dtype, self.operation)
            return self._multiply(x.to(self._dtype)).to(x.dtype)
        bias = self.bias
        if bias is not None and bias.dtype is not torch.float32:
            bias = bias.float()
        if not torch.compiler.is_compiling():
            return self._product(x, bias)
        has_backward = torch.is_grad_enabled() and needs_backward(x, bias)
        operator = swapped_linear_with_backward if has_backward else swapped_linear
        return operator(x, bias, self._key, self.out_features)

    @staticmethod
    def _autocast_dtype(x: torch.Tensor) -> torch.dtype | None:
        device = x.device.type
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None

    def _product(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        return self.operation(x, bias=bias)


class TiedLinear(Linear):
    """A layer whose weight stays in memory, as an output head's does for the embedding.

    The few channels of X that dwarf the rest go through that weight, and the rest through the
    kernel. In a head such channels add nearly the same to every logit, which softmax ignores; but
    the rounding errors that they magnify differ from logit to logit, and it does not ignore those.
    """

    def __init__(
        self, operation: Operation, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> None:
        super().__init__(operation, weight, bias)
        self._columns: dict[int, torch.Tensor] = {}

    def _product(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        magnitudes = x.abs()
        are_outliers = magnitudes > OUTLIER_RATIO * magnitudes.mean(-1, keepdim=True)
        rest = x.masked_fill(are_outliers, 0)
        y = super()._product(rest, bias)
        channels = are_outliers.reshape(-1, self.in_features).any(0).nonzero()[:, 0]
        if len(channels):
            outliers = (x - rest).reshape(-1, self.in_features)[:, channels]
            y.view(-1, self.out_features).addmm_(outliers, self._gather(channels.tolist()))
        return y

    def _gather(self, channels: list[int]) -> torch.Tensor:
        """Columns of the weight, as rows. Each costs a cache miss for every value, so is kept."""
        kept = dict(self._columns)  # other threads may be reading the original
        for channel in set(channels) - kept.keys():
            kept[channel] = self.weight[:, channel].to(self._dtype).contiguous()
        self._columns = kept if len(kept) <= MAX_KEPT_COLUMNS else {}
        return torch.stack([kept[channel] for channel in channels])
