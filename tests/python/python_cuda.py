"""Calls a CUDA bundle from Python, on the PTX simulator: given.npz in, y.npy out.

PyTorch cannot run on the simulator, so a stand-in for it makes tensors of the driver's memory.
The product is captured from the "current stream" into a graph, which shows that it went there.
"""

import ctypes
import math
import sys
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np

DEVICE = ("cuda", 1)
driver = ctypes.CDLL("libcuda.so.1")
context, stream, graph, runnable = (c_void_p() for _ in range(4))


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


class Tensor:
    device, layout, is_nested, requires_grad = DEVICE, "strided", False, False
    __torch_dispatch__ = None

    def __init__(self, shape, dtype="float32"):
        self.shape, self.dtype, self.itemsize = shape, dtype, np.dtype(dtype).itemsize
        self.address, self.size = c_void_p(), c_size_t(math.prod(shape) * self.itemsize)
        if self.size:
            call("cuMemAlloc_v2", byref(self.address), self.size)

    def new_empty(self, shape, dtype="float32"):
        return Tensor(shape, dtype)

    def data_ptr(self):
        return self.address.value or 0

    def is_contiguous(self):
        return True

    def is_neg(self):
        return False


def upload(array):
    tensor = Tensor(array.shape)
    call("cuMemcpyHtoD_v2", tensor.address, c_void_p(array.ctypes.data), tensor.size)
    return tensor


synchronized = []
sys.modules["torch"] = SimpleNamespace(
    **{name: name for name in ("float32", "float16", "bfloat16", "uint8", "strided")},
    Tensor=Tensor,
    device=lambda *parts: parts,
    is_grad_enabled=bool,
    get_num_threads=int,
    autograd=SimpleNamespace(forward_ad=SimpleNamespace(_current_level=-1)),
    _C=SimpleNamespace(
        __file__=__file__,
        _is_tracing=bool,
        _get_dispatch_mode=bool,
        _dispatch_tls_is_dispatch_key_included=bool,
        _TorchDispatchModeKey=SimpleNamespace(PROXY=None),
        DispatchKey=SimpleNamespace(PreDispatch=None),
    ),
    cuda=SimpleNamespace(
        current_stream=lambda device: {DEVICE: SimpleNamespace(cuda_stream=stream.value)}[device],
        is_initialized=lambda: True,
        synchronize=synchronized.append,
    ),
)


def main():
    import opscope

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), DEVICE[1])
    call("cuCtxSetCurrent", context)
    call("cuStreamCreate", byref(stream), 1)
    inputs = np.load("given.npz")
    x, bias = upload(inputs["x"]), upload(inputs["bias"])
    with opscope.Bundle(sys.argv[1], device="cuda:1") as bundle:
        call("cuStreamBeginCapture_v2", stream, 2)  # relaxed, so that tensors may be allocated
        y = bundle["w"](x, bias=bias)
        call("cuStreamEndCapture", stream, byref(graph))
        result = np.empty(y.shape, np.float32)
        download = ("cuMemcpyDtoH_v2", c_void_p(result.ctypes.data), y.address, y.size)
        call(*download)
        assert np.isnan(result).all(), "it ran on another stream"
        call("cuGraphInstantiateWithFlags", byref(runnable), graph, c_size_t(0))
        call("cuGraphLaunch", runnable, stream)
        call(*download)
    assert synchronized == [DEVICE[1]]
    np.save("y.npy", result)


main()
