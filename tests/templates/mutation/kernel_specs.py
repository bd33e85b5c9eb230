"""The kernels that mutants are tried in. Between them they use every template that can run here."""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from support.helpers import gaussian

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
HAS_AVX512 = "avx512_vnni" in CPU_FLAGS
HAS_AVX512_BF16 = HAS_AVX512 and {"avx512_bf16", "avx512vbmi", "gfni"} <= CPU_FLAGS


@dataclass(frozen=True)
class KernelSpec:
    arch: str
    format: str  # or a ggml type, with details that the quantizer never chooses
    activations: str
    io_type: str
    batch: int
    kernel: str = "[!u]*"  # a glob; the cost model's best match is taken
    shape: tuple = (83, 600)  # N, K
    weights: str = "gaussian"

    def __str__(self):
        n, k = self.shape
        return f"{self.arch} {self.format} {self.activations} {self.io_type} {n}x{k}"

    def write_weights(self, path):
        """Returns the options that go with the file."""
        if self.format in gguf.GGMLQuantizationType.__members__:
            write_gguf(path, gguf.GGMLQuantizationType[self.format], *self.shape)
            return ()
        values = gaussian(*self.shape)
        if self.weights == "palette":  # so that entries need all of an f32
            bits = int(self.format[3])
            values = values[0, np.random.default_rng(0).integers(1 << bits, size=self.shape)]
        if self.weights == "constant columns":  # which bring column scales
            values[:, 5::97] += 40
        with path.open("wb") as file:
            np.save(file, values)
        return ("--format", self.format)


def write_gguf(path, kind, n, k):
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    # Bytes this small make finite f16 wherever they stand.
    blocks = np.random.default_rng(0).integers(32, size=(n, k // weights * size), dtype="u1")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


EVEN, K_QUANT, LONG = (96, 512), (83, 768), (35, 2203)
MIXED = {"format": "int4-g32+outliers", "weights": "constant columns"}

# qemu runs neither AVX-VNNI nor AVX-512, so these need the hardware.
ON_AVX_VNNI = [
    KernelSpec("avx-vnni", "int4-g32", "int8", "f32", 16, "4x16*staged*"),
    KernelSpec("avx-vnni", "sparse24-int8", "int8", "f32", 2, "2x16*"),
]
ON_AVX512 = [
    KernelSpec("avx512", "int4-g128z", "int8", "f32", 16, "4x48*paced*"),
    KernelSpec("avx512", "Q4_K", "int8-b256", "f16", 16, "4x32*staged*", K_QUANT),
    KernelSpec("avx512", "sparse24-int8", "int8", "f32", 16, "4x32*staged*"),
    KernelSpec("avx512", "sparse24-int4-g64", "int8", "bf16", 2, "2x32*"),
    KernelSpec("avx512", "ternary", "int8-b256", "f32", 16, "4x32*staged*k128"),
    KernelSpec("avx512", "int4-g32", "int8", "f32", 16, "4x32*paired*"),
    KernelSpec("avx512", "mx-e2m1", "int8", "f32", 16, "4x32*staged*", EVEN),
    KernelSpec("avx512", "lut6", "float", "f32", 1, weights="palette"),
    KernelSpec("avx512", "lut7", "float", "f32", 2, "2x32*", weights="palette"),
    KernelSpec("avx512", "mx-e4m3", "float", "f32", 1),
    KernelSpec("avx512", "sparse24-f16", "float", "f32", 4, "4x16*"),
    KernelSpec("avx512", "fp8-e4m3", "int16", "f32", 16, "4x32*staged*"),
]
ON_AVX512_BF16 = [
    KernelSpec("avx512-bf16", "sparse24-bf16", "bf16", "f32", 16, "4x32*staged*"),
    KernelSpec("avx512-bf16", "fp8-e4m3-b128", "bf16", "f32", 16, "4x32*staged*"),
    KernelSpec("avx512-bf16", "mx-e3m2", "bf16", "bf16", 1, "1x32*"),
    KernelSpec("avx512-bf16", "mx-e4m3", "bf16", "f32", 8, "8x32*"),
    KernelSpec("avx512-bf16", "int4-g128z", "bf16", "f32", 2, "2x32*"),
    KernelSpec("avx512-bf16", "lut6", "float", "f32", 1, "1x32*", weights="palette"),
    KernelSpec("avx512-bf16", "lut6", "int16", "f32", 16, "4x32*staged*", weights="palette"),
    KernelSpec("avx512-bf16", "lut8", "float", "f32", 1, "1x16*", weights="palette"),
]

KERNEL_SPECS = {
    "cpu": [
        KernelSpec("avx2", "int4-g32", "int8", "f32", 64, "*staged*"),
        KernelSpec("avx2", "int8", "int8-row", "f16", 4, "4x*"),
        KernelSpec("avx2", "Q4_K", "int8", "bf16", 1, "*ahead*", K_QUANT),
        KernelSpec("avx2", "sparse24-int4-g64z", "int8", "f32", 8),
        KernelSpec("avx2", "lut4-row", "int8-b256", "f32", 8, shape=EVEN),
        KernelSpec("avx2", "lut5", "float", "f16", 2, "2x16*", weights="palette"),
        KernelSpec("avx2", "lut7-row", "int8", "f32", 2, "2x8*", (19, 600)),
        KernelSpec("avx2", "fp8-e5m2", "fp8", "bf16", 16),
        KernelSpec("avx2", "mx-e3m1", "mx-e2m1", "f32", 2, "2x8*"),
        KernelSpec("avx2", activations="int8", io_type="f16", batch=8, **MIXED),
        KernelSpec("avx2", "sparse24-f16", "float", "f32", 8, shape=LONG),
        KernelSpec("avx2", "lut4", "int16", "f32", 2, "2x16*", weights="palette"),
        KernelSpec("avx2", "f16", "int16", "f32", 16, "4x16*staged*", (83, 603)),
        KernelSpec("portable", "sparse24-int8", "int8", "f16", 4),
        KernelSpec("portable", "sparse24-fp8-e4m3", "float", "f16", 2, "2x4*"),
        KernelSpec("portable", "int3-g32z", "int8", "f32", 8),
        KernelSpec("neon", "int4-g32", "int8", "f16", 4, shape=(35, 300)),
        KernelSpec("neon", "sparse24-fp8-e4m3", "float", "f32", 2, "2x4*", (35, 300)),
        KernelSpec("neon", "sparse24-int4-g64", "int8", "f32", 2, "2x4*", (35, 300)),
        KernelSpec("neon", "lowrank-9", "float", "bf16", 4, shape=(35, 300)),
        KernelSpec("neon-i8mm", "int8", "int8", "f32", 8, "[468]x*", (35, 300)),
        *(ON_AVX_VNNI if "avx_vnni" in CPU_FLAGS else ()),
        *(ON_AVX512 if HAS_AVX512 else ()),
        *(ON_AVX512_BF16 if HAS_AVX512_BF16 else ()),
    ],
    "cuda": [
        KernelSpec("sm_80", "int4-g32", "float", "f16", 16, "mma*split*"),
        KernelSpec("sm_80", "int8", "float", "bf16", 64, "mma*-w*x32*"),
        KernelSpec("sm_80", "int4-g128z", "float", "f16", 8, "mma*teams*"),
        KernelSpec("sm_80", "Q4_K", "int8", "f32", 16, "mma*", K_QUANT),
        KernelSpec("sm_80", "int3", "int8-row", "f16", 32, "mma*-w*", LONG),
        KernelSpec("sm_80", "Q5_1", "float", "f16", 128, "mma*-128x64-w64x*", EVEN),
        KernelSpec("sm_80", "sparse24-f16", "float", "f32", 16, "mma*", EVEN),
        KernelSpec("sm_80", "lut3", "float", "f16", 16, "mma*", weights="palette"),
        KernelSpec("sm_80", "lut4-row", "float", "bf16", 32, "mma*x32-*"),
        KernelSpec("sm_80", "mx-e2m1", "mx-e4m3", "bf16", 8, "mma*"),
        KernelSpec("sm_80", "fp8-e4m3", "float", "bf16", 8, "mma*"),
        KernelSpec("sm_89", "fp8-e4m3", "fp8", "f16", 16, "mma.fp8*"),
        KernelSpec("sm_80", activations="float", io_type="f16", batch=8, kernel="mma*", **MIXED),
        KernelSpec("sm_90", "int4-g32", "float", "f32", 8, "mma*split*"),
        KernelSpec("sm_90a", "int4-g128", "float", "f16", 16, "wgmma*16x128-w16x32*split2"),
        KernelSpec("sm_90a", "int8", "int8-row", "f32", 256, "wgmma.s8*-64x*pingpong*", (150, 600)),
        KernelSpec("sm_90a", "Q4_K", "int8", "f16", 32, "wgmma.s8*stages2*split*", K_QUANT),
        KernelSpec("sm_90a", "sparse24-f16", "float", "f32", 8, "wgmma.sp*", EVEN),
        KernelSpec("sm_90a", "lut4-row", "fp8", "bf16", 16, "wgmma*split2"),
        KernelSpec("sm_90a", "fp8-e4m3", "fp8", "f16", 8, "wgmma.fp8*"),
        KernelSpec("sm_75", "sparse24-int4-g64z", "float", "bf16", 2, "cores*teams*"),
        KernelSpec("sm_75", "lut6", "fp8", "f32", 4, "cores*split*", weights="palette"),
        KernelSpec("sm_75", "f32", "float", "f16", 2, "cores*"),
    ],
    "vulkan": [
        KernelSpec("core", "int4-g32", "float", "f32", 4, "stream*split*"),
        KernelSpec("core", "f16", "float", "f16", 32, "registers*x8-*"),
        KernelSpec("core", "sparse24-fp8-e5m2", "fp8", "bf16", 1, "stream*", LONG),
        KernelSpec("core", "lut3-row", "mx-e2m1", "f32", 16, "registers*"),
        KernelSpec("core", "f32", "float", "bf16", 1, "stream*", EVEN),
        KernelSpec("core", activations="int8", io_type="f16", batch=2, kernel="stream*", **MIXED),
        KernelSpec("subgroup", "Q5_1", "float", "f16", 2, "stream*", EVEN),
        KernelSpec("subgroup", "lut8-row", "float", "f32", 1, "stream*"),
        KernelSpec("dot", "Q4_K", "int8", "f32", 16, "registers.int8*", K_QUANT),
        KernelSpec("dot", "sparse24-int4-g64z", "int8", "f32", 1, "stream.int8*"),
        KernelSpec("dot", "mx-e2m1", "int8-row", "f32", 2, "stream.int8*"),
        KernelSpec("matrix", "int4", "float", "f16", 32, "matrix.f16*"),
        KernelSpec("matrix_int8", "int8-g32", "int8", "f32", 32, "matrix.int8*k32"),
    ],
}
