"""Wraps transformers' `sdpa` attention function, so that quantized models use _attention.py."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from opscope.torch._attention import OnOurKernels, is_surely_too_small
from opscope.torch._packed_layers import PackedLayer

usual_sdpa = ALL_ATTENTION_FUNCTIONS["sdpa"]


def sdpa(module: nn.Module, query: Tensor, key: Tensor, *arguments: Any, **options: Any) -> Any:
    """A module whose projections are packed attends on our kernels. The name stays "sdpa", which
    models test for, and transformers' own function still says what is to be computed."""
    is_ours = any(
        isinstance(part, PackedLayer) for part in getattr(module, "_modules", {}).values()
    )
    if not is_ours or torch._C._is_tracing() or is_surely_too_small(query, key):
        return usual_sdpa(module, query, key, *arguments, **options)
    with OnOurKernels():
        return usual_sdpa(module, query, key, *arguments, **options)


ALL_ATTENTION_FUNCTIONS.register("sdpa", sdpa)
