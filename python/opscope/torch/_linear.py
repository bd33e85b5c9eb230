"""The layers that take the place of a model's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch
from torch import nn

from opscope import Error, Operation
from opscope._tensors import DTYPES
from opscope.torch._narrowing import require_no_narrowing
from opscope.torch._weight import PackedWeight, refuse_change
from opscope.torch._write_guard import WriteGuard

# A Gaussian is this many times its mean magnitude once in 6 billion values.
OUTLIER_RATIO = 8
# GPT-2's head has about 6 outliers in a row of X, drawn from 20 or 30 channels.
MAX_KEPT_COLUMNS = 64


class NoBackward(torch.autograd.Function):
    """Joins the graph only to fail there. The weight and bias decide whether it joins."""

    @staticmethod
    def forward(ctx: Any, layer: Linear, x: torch.Tensor, *parameters: object) -> torch.Tensor:
        ctx.tensor_name = layer.operation.name
        ctx.set_materialize_grads(False)  # zeros like the weight would dequantize it
        return layer._multiply(x)

    @staticmethod
    def backward(ctx: Any, *gradients: object) -> NoReturn:
        raise Error(
            f"{ctx.tensor_name} was swapped for a kernel, which has no backward pass; to train "
            "what follows it, run it under torch.no_grad()"
        )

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
        if torch.compiler.is_compiling():  # traced code might free a tensor whose address we hold
            untraced: Callable[..., Callable[..., torch.Tensor]] = torch.compiler.disable
            return untraced(self._guarded)(input, is_compiled=True)
        return self._guarded(input)

    def _guarded(self, x: torch.Tensor, is_compiled: bool = False) -> torch.Tensor:
        if self._write_guard and not self._write_guard.is_intact(self.weight, is_compiled):
            refuse_change(self.operation)
        if torch.is_grad_enabled():
            apply: Callable[..., torch.Tensor] = NoBackward.apply
            return apply(self, x, self.weight, self.bias)
        return self._multiply(x)

    def _multiply(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype is not self._dtype and x.is_floating_point():
            if not self.allow_narrowing and self._autocast_dtype(x) is not self._dtype:
                require_no_narrowing(f"the input of {self.operation.name}", x.dtype, self.operation)
            return self._product(x.to(self._dtype)).to(x.dtype)
        return self._product(x)

    @staticmethod
    def _autocast_dtype(x: torch.Tensor) -> torch.dtype | None:
        device = x.device.type
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None

    def _product(self, x: torch.Tensor) -> torch.Tensor:
        bias = self.bias
        if bias is not None and bias.dtype is not torch.float32:
            bias = bias.float()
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

    def _product(self, x: torch.Tensor) -> torch.Tensor:
        magnitudes = x.abs()
        are_outliers = magnitudes > OUTLIER_RATIO * magnitudes.mean(-1, keepdim=True)
        rest = x.masked_fill(are_outliers, 0)
        y = super()._product(rest)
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
