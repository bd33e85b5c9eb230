"""What a product needs to know of PyTorch's tensors. _arrays.py has the same for NumPy."""

import os

import torch

from opscope import _native
from opscope._layout import Rows, row_stride

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}

PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY
PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
forward_ad = torch.autograd.forward_ad

_native.adopt_openmp(os.fsencode(torch._C.__file__))


def locate(name: str, tensor: object, dtype: str, gpu: int | None) -> Rows | None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a PyTorch tensor, as x is, not {type(tensor).__name__}")
    if tensor.dtype is not DTYPES[dtype]:
        raise TypeError(f"{name} must be {dtype}, not {tensor.dtype}")
    if not (tensor.is_cpu if gpu is None else tensor.device == torch.device("cuda", gpu)):
        expected = "the CPU" if gpu is None else f"cuda:{gpu}"
        raise TypeError(f"{name} is on {tensor.device}, but the bundle was opened for {expected}")
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if tensor.layout is not torch.strided or tensor.is_nested or is_wrapper:
        raise TypeError(f"{name} must be dense, not sparse, nested or a wrapper of other tensors")
    if torch.is_grad_enabled() and tensor.requires_grad:
        raise ValueError(f"{name} requires a gradient, and kernels give none; use torch.no_grad()")
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} has a forward-mode tangent, which a kernel would drop")
    if name == "x" and is_tracing():
        raise _native.Error("torch.jit.trace and make_fx cannot see a kernel, and would omit it")
    address = tensor.data_ptr()
    if address % tensor.itemsize or tensor.is_neg():  # a view that negates what is stored
        return None
    stride = 0 if tensor.is_contiguous() else row_stride(tensor.shape, tensor.stride())
    return None if stride is None else (address, stride)


def is_tracing() -> bool:
    """By torch.jit.trace, or by make_fx in either of its ways."""
    return bool(
        torch._C._is_tracing()
        or torch._C._get_dispatch_mode(PROXY_MODE)
        or torch._C._dispatch_tls_is_dispatch_key_included(PRE_DISPATCH)
    )


def compact(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def as_weights(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point():
        raise TypeError(f"weights must be floats, not {tensor.dtype}")
    tensor = tensor.detach().cpu()
    return tensor if tensor.dtype in DTYPES.values() else tensor.float()


def empty(like: torch.Tensor, shape: tuple[int, ...]) -> tuple[torch.Tensor, Rows]:
    tensor = like.new_empty(shape)
    return tensor, (tensor.data_ptr(), 0)


def will_write(out: torch.Tensor) -> None:
    """Lets autograd notice, if it has saved the old values."""
    torch.autograd.graph.increment_version(out)


def threads() -> int:
    count: int = torch.get_num_threads()
    return count


def stream_and_workspace(like: torch.Tensor, size: int) -> tuple[int, torch.Tensor]:
    """The current stream, and a workspace that PyTorch will reuse only in that stream's order."""
    stream = torch.cuda.current_stream(like.device).cuda_stream
    return stream, like.new_empty((size,), dtype=torch.uint8)
