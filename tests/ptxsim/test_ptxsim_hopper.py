"""wgmma, TMA and mbarriers, in GEMMs that CuTe lays out. Inputs are small integers, so that results
are exact."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from simulator import (
    DriverError,
    compile_for_host,
    compile_ptx,
    cutlass_includes,
    fails,
    holds_product,
    prune,
)

pytestmark = pytest.mark.full

# The type, where A is, and the swizzle.
TYPES = {
    "f16_shared_plain": np.float16,
    "f16_shared_32": np.float16,
    "f16_shared_128": np.float16,
    "bf16_registers_64": ml_dtypes.bfloat16,
    "s8_registers_128": np.int8,
    "e4m3_registers_128": ml_dtypes.float8_e4m3fn,
    "sparse_f16_registers_128": np.float16,
    "sparse_f16_shared_64": np.float16,
}
# CuTe encodes tensor maps only under nvcc 12 or later, and otherwise through cudart.
AS_NVCC = (
    "-D__CUDACC_VER_MAJOR__=13",
    "-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL",
    "-Wl,-Bsymbolic",
)


class Gemms:
    def __init__(self, folder):
        includes = cutlass_includes()
        with ThreadPoolExecutor(1) as pool:
            host = pool.submit(compile_for_host, "hopper.cu", folder, *includes, *AS_NVCC)
            self.ptx = compile_ptx("hopper.cu", "90a", "-DNDEBUG", *includes)
        self.host = host.result()

    def is_exact(self, gpu, name, m=64, n=32, k=512, edit=lambda ptx: ptx):
        random = np.random.default_rng(m + n + k)
        limit = {np.int8: 128, ml_dtypes.float8_e4m3fn: 4}.get(TYPES[name], 16)
        a, b = (random.integers(-limit, limit, (size, k)).astype(TYPES[name]) for size in (m, n))
        stored, nibbles = prune(a, random) if "sparse" in name else (a, np.zeros((1, 1), np.uint8))
        bits = nibbles[..., None] >> np.arange(4, dtype=np.uint8) & 1
        loader, c = ctypes.create_string_buffer(256), gpu.allocate(4 * m * n)
        getattr(self.host, name)(gpu.library.cuTensorMapEncodeTiled, gpu.upload(b), n, k, loader)
        gpu.launch(
            *(gpu.function(edit(self.ptx), name), loader, m, n, k),
            *(gpu.upload(stored), gpu.upload(bits), c),
            grid=(-(-m // 64), -(-n // 32)),
            block=160,
            shared=48 << 10,
        )
        return holds_product(gpu, c, a, b)


@pytest.fixture(scope="module")
def gemms(tmp_path_factory):
    return Gemms(tmp_path_factory.mktemp("hopper"))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("shape", [(128, 64, 768), (70, 43, 400)], ids=["whole", "ragged"])
def test_results_are_exact(gpu, gemms, name, shape):
    assert gemms.is_exact(gpu, name, *shape)


def test_counters_agree_with_the_shape(gpu, gemms):
    gpu.observe()
    for name, counter in (("f16_shared_128", "half"), ("s8_registers_128", "int8")):
        assert gemms.is_exact(gpu, name)
        assert gpu.counters[f"{counter}_multiply_adds"] == 64 * 32 * 512


WAIT = r"mbarrier\.try_wait\.parity\S* (\w+), (\[[^\]]+\])[^;]*;"
SLIPS = {
    "no wgmma fence": (r"wgmma\.fence\S*;", "", "no wgmma.fence has come"),
    "no wgmma commit": (r"wgmma\.commit_group\S*;", "", "race"),
    "no wgmma wait": (r"wgmma\.wait_group\S* 0;", "", "race"),
    "a wait that leaves one pending": (r"(wgmma\.wait_group\S*) 0;", r"\1 1;", "race"),
    "no proxy fence": (r"fence\.proxy\.async\S*;", "", "with no fence.proxy.async between"),
    "no named barrier": (r"bar\.sync %r\d+, %r\d+;", "", "race|uninitialized"),
    "no mbarrier wait": (WAIT, r"setp.eq.u32 \1, 0, 0;", "race|uninitialized|has had all"),
    "a phase that never flips": (
        WAIT,
        r"mbarrier.try_wait.parity.shared.b64 \1, \2, 1;",
        "race|uninitialized|deadlock",
    ),
    "no release of a stage": (r"mbarrier\.arrive\.shared[^;]*;", "", "deadlock"),
    "too few bytes expected": (
        r"(mbarrier\.arrive\.expect_tx[^;]*), [%\w]+;",
        r"\1, 16;",
        "deadlock",
    ),
    "no barrier after the init": (r"bar\.sync\s+0;", "", "race|uninitialized"),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_kernel_without_its_synchronization_is_caught(gpu, gemms, slip):
    old, new, message = SLIPS[slip]
    assert re.search(old, gemms.ptx)
    with pytest.raises(DriverError, match=message):
        gemms.is_exact(gpu, "f16_shared_128", edit=lambda ptx: re.sub(old, new, ptx))


PLANTED = {
    "rows of a warp": ("16 * warp;", "16 * (warp ^ 1);"),
    "columns of the accumulators": ("8 * fragment;", "8 * (fragment ^ 1);"),
    "bits that a swizzle reads": ("(offset >> 7)", "(offset >> 8)"),
    "bits that a swizzle changes": ("(span / 16) << 4", "(span / 32 + (span == 16)) << 4"),
    "no swizzle": ("return offset ^", "return offset + 0 *"),
    "swizzle modes": ("{16, 128, 64, 32}", "{16, 128, 32, 64}"),
    "unit of a descriptor": ("& 0x3fff) * 16", "& 0x3fff) * 32"),
    "leading offset": ("descriptor_field(descriptor, 16)", "descriptor_field(descriptor, 32)"),
    "stride offset": ("row / 8 * stride", "row / 8 * leading"),
    "rows of A": ("8 * (at.word % 2),", "8 * (1 - at.word % 2),"),
    "columns of A": ("at.per_word * (at.word / 2)", "at.per_word * (1 - at.word / 2)"),
    "columns of D": ("(at.lane % 4) + at.word % 2", "(at.lane % 4) + 1 - at.word % 2"),
    "metadata": ("quad / 4, 4 * half + quad % 4", "half, 4 * (quad / 4) + quad % 4"),
}


@pytest.mark.parametrize("fault", [None, *PLANTED])
def test_a_fault_in_the_layouts_would_be_noticed(gemms, fault, mutant_driver):
    driver = mutant_driver(PLANTED.get(fault))
    assert any(fails(driver, gemms, name) for name in TYPES) == bool(fault)
