"""The simulator against kernels that others wrote and ran on hardware. Inputs are small integers,
so that results are exact in any order of summation."""

import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_uint64, c_void_p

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

TYPES = {
    "f16": np.float16,
    "bf16_transposed": ml_dtypes.bfloat16,
    "s8": np.int8,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "sparse_f16": np.float16,
    "sparse_s8": np.int8,
}


class Gemms:
    def __init__(self, folder):
        includes = cutlass_includes()
        with ThreadPoolExecutor(2) as pool:
            halves = pool.map(
                lambda half: compile_ptx("gemms.cu", 89, f"-DHALF={half}", *includes), (0, 1)
            )
            host = pool.submit(compile_for_host, "reorder.cu", folder, *includes)
        self.host = host.result()
        self.ptx = {name: ptx for ptx in halves for name in re.findall(r"\.entry (\w+)", ptx)}

    def prune(self, a, random):
        """Zeroes half of a, and returns the rest and its metadata."""
        values, nibbles = prune(a, random)
        words = (nibbles[:, ::2] | nibbles[:, 1::2] << 4).view(f"u{4 // a.itemsize}")
        stored = np.empty_like(words)
        reorder = getattr(self.host, f"reorder_{8 * words.itemsize}")
        reorder(c_void_p(stored.ctypes.data), c_void_p(words.ctypes.data), *words.shape)
        return values, stored

    def is_exact(self, gpu, name, m=64, n=64, k=256, edit=lambda ptx: ptx):
        random = np.random.default_rng(m + n + k)
        limit = 128 if TYPES[name] is np.int8 else 16
        a, b = (random.integers(-limit, limit, (size, k)).astype(TYPES[name]) for size in (m, n))
        operands, metadata = (a.T, b.T) if "transposed" in name else (a, b), c_uint64()
        if "sparse" in name:
            values, stored = self.prune(a, random)
            operands, metadata = (values, b), gpu.upload(stored)
        function, c = gpu.function(edit(self.ptx[name]), name), gpu.allocate(4 * m * n)
        gpu.launch(
            *(function, m, n, k, *map(gpu.upload, operands), c, metadata),
            grid=(-(-m // 64), -(-n // 64)),
            block=128,
            shared=48 << 10,
        )
        return holds_product(gpu, c, a, b)


@pytest.fixture(scope="module")
def gemms(tmp_path_factory):
    return Gemms(tmp_path_factory.mktemp("gemms"))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("shape", ["whole", "ragged"])
def test_results_are_exact(gpu, gemms, name, shape):
    ragged = (96, 72, 320) if "sparse" in name else (72, 88, 208)
    assert gemms.is_exact(gpu, name, *((128, 192, 512) if shape == "whole" else ragged))


def test_counters_agree_with_the_shape(gpu, gemms):
    gpu.observe()
    for name, counter in (("f16", "half"), ("s8", "int8"), ("e4m3", "fp8"), ("sparse_f16", "half")):
        assert gemms.is_exact(gpu, name, 128, 64, 256)
        stored = 128 * 64 * 256 // (2 if "sparse" in name else 1)
        assert gpu.counters[f"{counter}_multiply_adds"] == stored
        # CUTLASS's swizzled layouts are designed to have none.
        assert gpu.counters["main_loop_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        (r"bar\.sync\s+0;", "race: it"),
        (r"cp\.async\.wait_group \d;", "has waited for its cp.async"),
    ],
)
def test_a_kernel_without_its_synchronization_is_caught(gpu, gemms, removed, message):
    with pytest.raises(DriverError, match=message):
        gemms.is_exact(gpu, "f16", edit=lambda ptx: re.sub(removed, "", ptx))


PLANTED = {
    "rows of A": ("8 * (at.word % 2),", "8 * (1 - at.word % 2),"),
    "columns of A": ("at.per_word * (at.word / 2)", "at.per_word * (1 - at.word / 2)"),
    "rows of B": ("at.per_word * at.word,", "at.per_word * (at.word ^ 1),"),
    "upper rows of a sparse B": (
        "at.per_word * at.word,",
        "at.per_word * (at.word ^ at.word / 2),",
    ),
    "columns of C": ("(at.lane % 4) + at.word % 2", "(at.lane % 4) + 1 - at.word % 2"),
    "order within a word": ("% 4) + at.element;", "% 4) + (at.element ^ 1);"),
    "transposing load": ("if (transposed)", "if (transposed && at.lane > 32)"),
    "selector": ("2 * selector", "0 * selector"),
    "f16 metadata": ("quad / 4, 4 * half + quad % 4", "half, 4 * (quad / 4) + quad % 4"),
    "s8 metadata": ("half + 2 * (quad / 8)", "2 * half + quad / 8"),
    "halves of a nibble": ("2 * (stored_column % 2)", "2 * (1 - stored_column % 2)"),
}


@pytest.mark.parametrize("fault", [None, *PLANTED])
def test_a_fault_in_the_layouts_would_be_noticed(gemms, fault, mutant_driver):
    driver = mutant_driver(PLANTED.get(fault))
    assert any(fails(driver, gemms, name) for name in TYPES) == bool(fault)
