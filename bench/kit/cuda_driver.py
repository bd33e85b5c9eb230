"""As much of the CUDA driver API as it takes to run one kernel from PTX."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

import numpy as np

from .instructions import ACCUMULATORS, Words
from .results import KitError

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute


class Gpu:
    """The first device, whose context stays open until the process ends."""

    def __init__(self, library: str = "libcuda.so.1") -> None:
        self.driver = ctypes.CDLL(library)
        device, context, name = c_int(), c_void_p(), ctypes.create_string_buffer(256)
        major, minor = c_int(), c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDeviceGetName", name, len(name), device)
        self.call("cuDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, device)
        self.call("cuDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, device)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.name, self.capability = name.value.decode(), 10 * major.value + minor.value

    def call(self, function: str, *arguments: object) -> None:
        if result := getattr(self.driver, function)(*arguments):
            name = c_char_p()
            self.driver.cuGetErrorName(result, byref(name))
            raise KitError(f"{function} gave {(name.value or b'an error').decode()} ({result})")

    def run(self, ptx: str, inputs: Words) -> Words:
        """Runs a kernel from instructions.py."""
        blocks, threads, _ = inputs.shape
        outputs = np.zeros((blocks, threads, ACCUMULATORS), np.uint32)
        module, kernel, source, destination = (c_void_p() for _ in range(4))
        self.call("cuModuleLoadData", byref(module), ptx.encode())
        self.call("cuModuleGetFunction", byref(kernel), module, b"fixture")
        self.call("cuMemAlloc_v2", byref(source), c_size_t(inputs.nbytes))
        self.call("cuMemAlloc_v2", byref(destination), c_size_t(outputs.nbytes))
        self.call("cuMemcpyHtoD_v2", source, inputs.tobytes(), c_size_t(inputs.nbytes))
        parameters = (c_void_p * 2)(ctypes.addressof(source), ctypes.addressof(destination))
        self.call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, None, parameters, None)
        self.call("cuMemcpyDtoH_v2", outputs.ctypes, destination, c_size_t(outputs.nbytes))
        return outputs
