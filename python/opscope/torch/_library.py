"""Defines operators in the namespace `torch.ops.opscope`."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch

Function = Callable[..., Any]

LIBRARY = torch.library.Library("opscope", "DEF")


def define(name: str, schema: str, implementation: Function, fake: Function) -> Function:
    """`name` may end in an overload's. The implementation serves every device."""
    LIBRARY.define(name + schema)
    LIBRARY.impl(name, implementation, "CompositeExplicitAutograd")
    torch.library.register_fake(f"opscope::{name}", fake, lib=LIBRARY)
    packet, _, overload = name.partition(".")
    operator: Function = getattr(getattr(torch.ops.opscope, packet), overload or "default")
    return operator


def fake_product(x: torch.Tensor, *arguments: Any) -> torch.Tensor:
    """The last argument is N. Inductor calls this before its passes, so ours can be added now, and
    a program that compiles nothing never imports it."""
    if "torch._inductor.fx_passes.post_grad" in sys.modules:
        importlib.import_module("opscope.torch._merging")
    return x.new_empty((*x.shape[:-1], arguments[-1]))


def define_product(
    name: str, schema: str, implementation: Function, setup_context: Function, backward: Function
) -> tuple[Function, Function]:
    """Gives the overloads without a backward pass and with one, which slows every call.

    The first argument is X, and the last is N.
    """
    plain = define(name, schema, implementation, fake_product)
    with_backward = define(f"{name}.with_backward", schema, implementation, fake_product)
    torch.library.register_autograd(
        with_backward, backward, setup_context=setup_context, lib=LIBRARY
    )
    return plain, with_backward


def needs_backward(*tensors: torch.Tensor | None) -> bool:
    """Where gradients are enabled. Under vmap, no tensor admits to requiring one."""
    return bool(
        any(tensor is not None and tensor.requires_grad for tensor in tensors)
        or torch._C._are_functorch_transforms_active()
    )
