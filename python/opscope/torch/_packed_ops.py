"""Products and lookups on a packed matrix, which is a tensor of bytes that says what it holds."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor, get_num_threads, is_grad_enabled
from torch._C import _has_torch_function_unary, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad, profiler
from torch.compiler import is_dynamo_compiling

from opscope import Error, _native, _tensors  # noqa: F401 (it adopts PyTorch's threads)
from opscope._packed import ALIGNMENT
from opscope.torch._library import define, define_product, fake_product, needs_backward

EXCHANGE_API = getattr(Tensor, "__dlpack_c_exchange_api__", None)
if EXCHANGE_API:
    _native.adopt_tensors(EXCHANGE_API)
native_linear = _native.linear


class Description(NamedTuple):
    rows: int
    cols: int
    format: str
    storage: str
    activations: str


def require_cpu(device: torch.device) -> None:
    if not EXCHANGE_API:
        raise Error(f"quantized layers need PyTorch 2.11 or later, and this is {torch.__version__}")
    if device.type != "cpu":
        raise Error(
            f"quantized layers run only on the CPU, and this one is on {device}; for a GPU, "
            "make a bundle with opscope-gen --target cuda, and use opscope.torch.swap"
        )


def usable(packed: Tensor) -> Tensor:
    """The tensor, or a copy that is aligned."""
    require_cpu(packed.device)
    if packed.dtype is not torch.uint8 or packed.ndim != 1:
        raise Error(f"packed weights are a vector of bytes, and these are {packed.dtype}")
    is_usable = packed.is_contiguous() and packed.data_ptr() % ALIGNMENT == 0
    return packed if is_usable else packed.clone(memory_format=torch.contiguous_format)


def memory_of(packed: Tensor) -> tuple[int, int]:
    return packed.data_ptr(), packed.numel()


def describe(packed: Tensor, *, checks_weights: bool = False) -> Description:
    packed = usable(packed)
    return Description(*_native.describe_packed(memory_of(packed), checks_weights))


def multiply_converted(x: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    """For what the kernels cannot take as it is."""
    packed = usable(packed)
    n, k, *_ = describe(packed)
    if not x.is_floating_point() or not x.is_cpu or (bias is not None and not bias.is_cpu):
        raise Error(f"a quantized layer needs floats on the CPU, not {x.dtype} on {x.device}")
    if x.shape[-1:] != (k,):
        raise Error(f"the layer needs an input of shape (..., {k}), not {tuple(x.shape)}")
    if bias is not None and bias.shape != (n,):
        raise Error(f"the layer needs a bias of shape ({n},), not {tuple(bias.shape)}")
    shape = (*x.shape[:-1], n)
    if x.numel() == 0:
        return x.new_empty(shape)
    if bias is not None:
        bias = bias.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    rows = x.reshape(-1, k).contiguous()
    y = native_linear(rows, packed, bias, get_num_threads())
    if y is None:
        y = native_linear(rows.to(torch.float32, copy=True), packed, bias, get_num_threads())
    if y is None:
        describe(packed, checks_weights=True)  # which says what is wrong with them
    return y.to(x.dtype).view(shape)


def linear_implementation(x: Tensor, packed: Tensor, bias: Tensor | None, n: int) -> Tensor:
    y = native_linear(x, packed, bias, get_num_threads())
    return multiply_converted(x, packed, bias) if y is None else y


def save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, packed, _, n = inputs
    ctx.save_for_backward(packed)
    ctx.weight_shape = n, x.shape[-1]


def linear_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The weights get no gradient. X's is as if X had not been rounded."""
    (packed,), (n, k) = ctx.saved_tensors, ctx.weight_shape
    of_x = gradient @ dequantize(packed, n, k, gradient.dtype) if ctx.needs_input_grad[0] else None
    of_bias = gradient.reshape(-1, n).sum(0) if ctx.needs_input_grad[2] else None
    return of_x, None, of_bias, None


linear, linear_with_backward = define_product(
    "linear",
    "(Tensor x, Tensor packed, Tensor? bias, int n) -> Tensor",
    linear_implementation,
    save_for_backward,
    linear_backward,
)


def linears_implementation(
    x: Tensor, packed: list[Tensor], biases: list[Tensor | None], ns: list[int]
) -> list[Tensor]:
    outputs: list[Tensor] | None = _native.linears(x, packed, biases, get_num_threads())
    return outputs or [
        linear_implementation(x, *layer) for layer in zip(packed, biases, ns, strict=True)
    ]


linears = define(
    "linears",
    "(Tensor x, Tensor[] packed, Tensor?[] biases, int[] ns) -> Tensor[]",
    linears_implementation,
    lambda x, packed, biases, ns: [fake_product(x, n) for n in ns],
)


def multiply(x: Tensor, packed: Tensor, bias: Tensor | None, n: int) -> Tensor:
    """X W^T + bias. Unless something is watching the operators, it goes around the dispatcher."""
    if forward_ad._current_level >= 0:  # an operator would drop the tangent
        return torch.nn.functional.linear(x, dequantize(packed, n, x.shape[-1], x.dtype), bias)
    if is_grad_enabled() and needs_backward(x, bias):
        return linear_with_backward(x, packed, bias, n)
    if not (
        is_dynamo_compiling()
        or type(x) is not Tensor
        or _has_torch_function_unary(x)
        or _len_torch_dispatch_stack()
        or _is_tracing()
        or profiler._is_profiler_enabled
        or x.is_neg()
    ):
        y = native_linear(x, packed, bias, get_num_threads())
        if y is not None:
            return y
    return linear(x, packed, bias, n)


def rows_implementation(packed: Tensor, indices: Tensor, n: int, k: int) -> Tensor:
    packed = usable(packed)
    if indices.dtype not in (torch.int32, torch.int64) or not indices.is_cpu:
        raise Error(f"an embedding needs integers on the CPU, not {indices.type()}")
    values = torch.empty((*indices.shape, k), dtype=torch.float32, device="cpu")
    if count := indices.numel():
        lowest, highest = map(int, indices.aminmax())
        if lowest < 0 or highest >= n:
            raise IndexError(f"index {lowest if lowest < 0 else highest} is not among {n} rows")
        rows = indices.to(torch.int32).contiguous()
        _native.rows(memory_of(packed), rows.data_ptr(), count, k, values.data_ptr())
    return values


def fake_rows(packed: Tensor, indices: Tensor, n: int, k: int) -> Tensor:
    return indices.new_empty((*indices.shape, k), dtype=torch.float32)


rows = define(
    "rows",
    "(Tensor packed, Tensor indices, int n, int k) -> Tensor",
    rows_implementation,
    fake_rows,
)


def dequantize(packed: Tensor, n: int, k: int, dtype: torch.dtype) -> Tensor:
    return rows(packed, torch.arange(n, device=packed.device), n, k).to(dtype)
