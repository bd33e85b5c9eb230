"""Drives the simulated driver through ctypes, and makes PTX for it."""

import _ctypes
import ctypes
import importlib.metadata
import os
import shutil
import textwrap
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from support.helpers import BUILD, run

LIBRARY = BUILD / "ptxsim" / "libcuda.so.1"
KERNELS = Path(__file__).resolve().parent / "kernels"
USUAL_NVCC = "/usr/local/cuda/bin/nvcc"
CLASSES = "integer move float half convert matrix global shared local control"
TOTALS = """half_multiply_adds int8_multiply_adds fp8_multiply_adds sectors_read sectors_written
    shared_wavefronts bank_conflicts main_loop_bank_conflicts barriers"""
COUNTERS = ["blocks", *CLASSES.split(), *TOTALS.split()]

WantsBlock = CFUNCTYPE(c_bool, c_void_p, c_char_p, c_uint64)
Finished = CFUNCTYPE(None, c_void_p, c_char_p, POINTER(c_uint64))


class Observer(ctypes.Structure):
    _fields_ = (("wants_block", WantsBlock), ("finished", Finished), ("context", c_void_p))


class Traffic(ctypes.Structure):
    _fields_ = (("sectors", c_uint64), ("bytes", c_uint64), ("wide_bytes", c_uint64))


class Interface(ctypes.Structure):
    _fields_ = (
        ("observe", CFUNCTYPE(None, POINTER(Observer))),
        ("take_traffic", CFUNCTYPE(Traffic, c_uint64)),
        ("last_fault", CFUNCTYPE(c_char_p)),
    )


class DriverError(Exception):
    """Reads as in "ILLEGAL_ADDRESS: PTX line 20, ..."."""


class Driver:
    """driver.cuInit(0) calls that function, and raises if it fails."""

    def __init__(self, path=LIBRARY):
        self.library = ctypes.CDLL(str(path))
        self.interface = Interface.in_dll(self.library, "ptxsim")
        self.context = None
        self.counters = {}

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.library, name)(*arguments)
            if result:
                error = c_char_p()
                assert self.library.cuGetErrorName(result, byref(error)) == 0
                kind = error.value.decode().removeprefix("CUDA_ERROR_")
                raise DriverError(f"{kind}: {self.interface.last_fault().decode()}")

        return call

    def get(self, name, *arguments, kind=c_void_p):
        """Calls a function whose first parameter is its result."""
        result = kind()
        getattr(self, name)(byref(result), *arguments)
        return result

    def start(self, device=4):
        """Enters a fresh context, by default on sm_90."""
        self.cuInit(0)
        self.stop()
        self.context = self.get("cuCtxCreate_v2", 0, device)
        return self

    def stop(self):
        if self.context:
            self.cuCtxDestroy_v2(self.context)
        self.context = None

    def close(self):
        self.stop()
        _ctypes.dlclose(self.library._handle)

    def observe(self, wants_block=None):
        """Keeps the counters of each launch in self.counters."""

        def finished(_context, _kernel, values):
            self.counters = {name: values[index] for index, name in enumerate(COUNTERS)}

        wanted = (
            WantsBlock(lambda _, __, block: wants_block(block)) if wants_block else WantsBlock()
        )
        self.observer = Observer(wanted, Finished(finished))
        self.interface.observe(self.observer)

    def allocate(self, size):
        return self.get("cuMemAlloc_v2", c_size_t(size), kind=c_uint64)

    def upload(self, array):
        address = self.allocate(array.nbytes)
        self.cuMemcpyHtoD_v2(address, array.tobytes(), c_size_t(array.nbytes))
        return address

    def download(self, address, count, dtype=np.uint32):
        array = np.empty(count, dtype)
        self.cuMemcpyDtoH_v2(c_void_p(array.ctypes.data), address, c_size_t(array.nbytes))
        return array

    def load(self, ptx):
        return self.get("cuModuleLoadData", ptx.encode())

    def function(self, module, name="test"):
        module = self.load(module) if isinstance(module, str) else module
        return self.get("cuModuleGetFunction", module, name.encode())

    def launch(self, function, *arguments, grid=1, block=32, shared=0, stream=None):
        values = [ctypes.c_int(item) if isinstance(item, int) else item for item in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = [(*np.atleast_1d(size).tolist(), 1, 1)[:3] for size in (grid, block)]
        self.cuLaunchKernel(function, *sizes[0], *sizes[1], shared, stream, pointers, None)

    def run(self, ptx, data=None, **options):
        """Runs a kernel() on words, which by default count up, and returns what they become."""
        data = np.arange(1024, dtype=np.uint32) if data is None else data
        address = self.upload(data)
        self.launch(self.function(ptx), address, **options)
        return self.download(address, data.size, data.dtype)


def kernel(body, target=80, directives=""):
    """Wraps instructions in a kernel. %t is the thread, %data the parameter, and %global and
    %shared the thread's word of it and of 4,096 shared bytes. %r0 ends up in that global word."""
    return f"""\
.version 9.0
.target sm_{target}
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry test(.param .u64 data) {directives} {{
.reg .b32 %t, %shared, %r<16>; .reg .b64 %data, %global, %d<4>; .reg .b16 %h<4>; .reg .pred %p<4>;
.shared .align 16 .b8 tile[4096];
mov.u32 %t, %tid.x; mov.u32 %r0, 0; mov.u32 %shared, tile; ld.param.u64 %data, [data];
mad.lo.u32 %shared, %t, 4, %shared; mad.wide.u32 %global, %t, 4, %data;
{textwrap.dedent(body).strip()}
mov.u32 %r15, %ctaid.x; setp.eq.u32 %p3, %r15, 0; @%p3 st.global.u32 [%global], %r0;
}}
"""


def line_of(ptx, text):
    (line,) = (number for number, line in enumerate(ptx.splitlines(), 1) if text in line)
    return line


def nvcc():
    found = os.environ.get("NVCC") or shutil.which("nvcc") or shutil.which(USUAL_NVCC)
    if not found:
        pytest.skip("there is no nvcc; scripts/setup.sh --full installs one")
    return Path(found).resolve()


def compile_ptx(source, target, *options):
    flags = ("-std=c++17", "--expt-relaxed-constexpr", "-w", f"-arch=compute_{target}", *options)
    return run(nvcc(), "-ptx", *flags, KERNELS / source, "-o", "-").stdout


def compile_for_host(source, folder, *options):
    headers = nvcc().parent.parent / "include"
    flags = (
        "-std=c++17",
        "-w",
        "-fpermissive",
        "-fwrapv",
        f"-I{headers}",
        f"-I{headers}/cccl",
        *options,
    )
    run("c++", "-shared", "-fPIC", *flags, "-x", "c++", KERNELS / source, "-o", folder / "host.so")
    return ctypes.CDLL(str(folder / "host.so"))


def cutlass_includes():
    try:
        root = importlib.metadata.distribution("nvidia-cutlass").locate_file(
            "cutlass_library/source"
        )
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("nvidia-cutlass, of tests/requirements-full.txt, is not installed")
    return f"-I{root}/include", f"-I{root}/tools/util/include"


def holds_product(gpu, c, a, b):
    """Whether the device's buffer c is exactly a times b transposed."""
    got = gpu.download(c, (len(a), len(b)), np.int32 if a.dtype == np.int8 else np.float32)
    return np.array_equal(got, a.astype(np.float64) @ b.astype(np.float64).T)


def prune(a, random):
    """Zeroes two of every four in a's rows. Returns the rest, and each four's metadata."""
    pairs = np.array([(0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3)])
    quads = a.reshape(len(a), -1, 4)
    kept = pairs[random.integers(len(pairs), size=quads.shape[:2])]
    values = np.take_along_axis(quads, kept, 2)
    quads[:] = 0
    np.put_along_axis(quads, kept, values, 2)
    return values, (kept[..., 0] | kept[..., 1] << 2).astype(np.uint8)


def fails(driver, gemms, name):
    """Whether a GEMM faults, or is not exact, in a fresh context."""
    try:
        return not gemms.is_exact(driver.start(), name)
    except DriverError:
        return True
