"""Scaled dot-product attention on the float kernels, for batches of tokens."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn.functional import scaled_dot_product_attention as pytorch_attention
from torch.overrides import TorchFunctionMode

from opscope import _native
from opscope._tensors import DTYPES
from opscope.torch._library import define, needs_backward

KERNEL_DTYPES = tuple(DTYPES.values())  # in opscope_type's order
NO_MASK, CAUSAL_MASK, BOOLEAN_MASK, ADDITIVE_MASK = range(4)  # as in mask_kind_t

# Below these, PyTorch is as fast. Rows are the queries that share the packing of one head of K and
# V, which is in blocks of 64 keys. The scores repay the call.
MIN_ROWS, MIN_KEYS, MIN_SCORES = 48, 32, 40_000


def new_output(query: Tensor, key: Tensor, value: Tensor, *_: object) -> Tensor:
    """A token's heads are adjacent, as the next layer wants them."""
    sequences, heads, tokens, _width = query.shape
    return query.new_empty((sequences, tokens, heads, value.shape[-1])).transpose(1, 2)


def shortfalls(query: Tensor, key: Tensor) -> tuple[bool, ...]:
    (sequences, heads, tokens, _), (_, key_heads, keys, _) = query.shape, key.shape
    return (
        tokens * heads < MIN_ROWS * key_heads,
        keys < MIN_KEYS,
        sequences * heads * tokens * keys < MIN_SCORES,
    )


def has_plain_shapes(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Nothing but the mask is broadcast, and all heads share that."""
    sequences, heads, tokens, width = query.shape
    _, key_heads, keys, _ = key.shape
    return (
        0 not in (key_heads, width, value.shape[-1])
        and (key.shape[-1], heads % key_heads) == (width, 0)
        and value.shape[:-1] == key.shape[:-1]
        and (
            mask is None
            or (
                mask.shape[0] in (1, sequences)
                and mask.shape[1:] in ((1, tokens, keys), (1, 1, keys))
            )
        )
    )


def address_and_strides(tensor: Tensor) -> tuple[int, int, int, int]:
    first, second, third, _ = (
        stride * tensor.itemsize * (size > 1)
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.data_ptr(), first, second, third


def attention_implementation(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
) -> Tensor:
    output = new_output(query, key, value)
    if not any(shortfalls(query, key)) and has_plain_shapes(query, key, value, mask):
        given = (query, key, value, query if mask is None else mask, output)
        operands = [tensor if tensor.stride(-1) == 1 else tensor.contiguous() for tensor in given]
        if mask is None:
            mask_kind = CAUSAL_MASK if is_causal else NO_MASK
        else:
            mask_kind = BOOLEAN_MASK if mask.dtype is torch.bool else ADDITIVE_MASK
        sequences, key_heads, keys, width = key.shape
        if _native.attention(
            tuple(map(address_and_strides, operands)),
            (sequences, key_heads, query.shape[1] // key_heads, query.shape[2], keys),
            (width, value.shape[-1]),
            KERNEL_DTYPES.index(query.dtype),
            mask_kind,
            width**-0.5 if scale is None else scale,
            torch.get_num_threads(),
        ):
            return output
    return output.copy_(
        pytorch_attention(
            query, key, value, mask, is_causal=is_causal, scale=scale, enable_gqa=True
        )
    )


attention_operator = define(
    "attention",
    "(Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal, float? scale)"
    " -> Tensor",
    attention_implementation,
    new_output,
)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    """PyTorch's function of these arguments, which it calls for all that ours cannot do."""
    tensors = (query, key, value) if attn_mask is None else (query, key, value, attn_mask)
    if (
        dropout_p == 0
        and set(options) <= {"scale", "enable_gqa"}
        and query.dtype in KERNEL_DTYPES
        and key.dtype == value.dtype == query.dtype
        and all(tensor.ndim == 4 and tensor.is_cpu for tensor in tensors)
        and (attn_mask is None or (attn_mask.dtype in (torch.bool, query.dtype) and not is_causal))
        and query.shape[0] == key.shape[0] == value.shape[0]
        and (options.get("enable_gqa") or key.shape[1] == query.shape[1])
        and not (torch.is_grad_enabled() and needs_backward(*tensors))
        and not torch.is_autocast_enabled("cpu")
        and forward_ad._current_level < 0
    ):
        return attention_operator(query, key, value, attn_mask, is_causal, options.get("scale"))
    return pytorch_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)


def is_surely_too_small(query: Tensor, key: Tensor) -> bool:
    """It adds no guard on a dynamic shape."""
    return any(statically_known_true(is_short) for is_short in shortfalls(query, key))


class OnOurKernels(TorchFunctionMode):
    """Within this, PyTorch's attention is ours."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (attention if func is pytorch_attention else func)(*args, **kwargs or {})
