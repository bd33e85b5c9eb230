"""The kernels that carry mutants. Between them they use every template that can run here."""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from support.helpers import gaussian

HAS_AVX512 = "avx512_vnni" in Path("/proc/cpuinfo").read_text().split()


@dataclass(frozen=True)
class Subject:
    arch: str
    format: str  # or a ggml type, whose details no fitting would choose
    activations: str
    io_type: str
    batch: int
    kernel: str = "[!u]*"  # the first in the model's order that is like this
    shape: tuple = (83, 600)
    weights: str = "gaussian"

    def __str__(self):
        rows, cols = self.shape
        return f"{self.arch} {self.format} {self.activations} {self.io_type} {rows}x{cols}"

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


def write_gguf(path, kind, rows, cols):
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    # Bytes this small make finite f16 wherever they stand.
    blocks = np.random.default_rng(0).integers(32, size=(rows, cols // weights * size), dtype="u1")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


EVEN, K_QUANT, LONG = (96, 512), (83, 768), (35, 2203)
MIXED = {"format": "int4-g32+outliers", "weights": "constant columns"}

# qemu does not run AVX-512, so these need the hardware.
ON_AVX512 = [
    Subject("avx512", "int4-g128z", "int8", "f32", 16, "4x48*paced*"),
    Subject("avx512", "Q4_K", "int8-b256", "f16", 16, "4x32*staged*", K_QUANT),
    Subject("avx512", "sparse24-int8", "int8", "f32", 16, "4x32*staged*"),
    Subject("avx512", "sparse24-int4-g64", "int8", "bf16", 2, "2x32*"),
    Subject("avx512", "ternary", "int8-b256", "f32", 16, "4x32*staged*k128"),
    Subject("avx512", "lut6", "float", "f32", 1, weights="palette"),
    Subject("avx512", "lut7", "float", "f32", 2, "2x32*", weights="palette"),
    Subject("avx512", "mx-e4m3", "float", "f32", 1),
]

SUBJECTS = {
    "cpu": [
        Subject("avx2", "int4-g32", "int8", "f32", 64, "*staged*"),
        Subject("avx2", "int8", "int8-row", "f16", 4, "4x*"),
        Subject("avx2", "Q4_K", "int8", "bf16", 1, "*ahead*", K_QUANT),
        Subject("avx2", "sparse24-int4-g64z", "int8", "f32", 8),
        Subject("avx2", "lut4-row", "int8-b256", "f32", 8, shape=EVEN),
        Subject("avx2", "lut5", "float", "f16", 2, "2x16*", weights="palette"),
        Subject("avx2", "lut7-row", "int8", "f32", 2, "2x8*", (19, 600)),
        Subject("avx2", "fp8-e5m2", "fp8", "bf16", 16),
        Subject("avx2", "mx-e3m1", "mx-e2m1", "f32", 2, "2x8*"),
        Subject("avx2", activations="int8", io_type="f16", batch=8, **MIXED),
        Subject("avx2", "sparse24-f16", "float", "f32", 8, shape=LONG),
        Subject("portable", "sparse24-int8", "int8", "f16", 4),
        Subject("portable", "sparse24-fp8-e4m3", "float", "f16", 2, "2x4*"),
        Subject("portable", "int3-g32z", "int8", "f32", 8),
        Subject("neon", "int4-g32", "int8", "f16", 4, shape=(35, 300)),
        Subject("neon", "sparse24-fp8-e4m3", "float", "f32", 2, "2x4*", (35, 300)),
        Subject("neon", "sparse24-int4-g64", "int8", "f32", 2, "2x4*", (35, 300)),
        Subject("neon", "lowrank-9", "float", "bf16", 4, shape=(35, 300)),
        Subject("neon-i8mm", "int8", "int8", "f32", 8, "[468]x*", (35, 300)),
        *(ON_AVX512 if HAS_AVX512 else ()),
    ],
    "cuda": [
        Subject("sm_80", "int4-g32", "float", "f16", 16, "mma*split*"),
        Subject("sm_80", "int8", "float", "bf16", 64, "mma*-w*x32*"),
        Subject("sm_80", "int4-g128z", "float", "f16", 8, "mma*teams*"),
        Subject("sm_80", "Q4_K", "int8", "f32", 16, "mma*", K_QUANT),
        Subject("sm_80", "int3", "int8-row", "f16", 32, "mma*-w*", LONG),
        Subject("sm_80", "Q5_1", "float", "f16", 128, "mma*-128x64-w64x*", EVEN),
        Subject("sm_80", "sparse24-f16", "float", "f32", 16, "mma*", EVEN),
        Subject("sm_80", "lut3", "float", "f16", 16, "mma*", weights="palette"),
        Subject("sm_80", "lut4-row", "float", "bf16", 32, "mma*x32-*"),
        Subject("sm_80", "mx-e2m1", "mx-e4m3", "bf16", 8, "mma*"),
        Subject("sm_80", "fp8-e4m3", "float", "bf16", 8, "mma*"),
        Subject("sm_89", "fp8-e4m3", "fp8", "f16", 16, "mma.fp8*"),
        Subject("sm_80", activations="float", io_type="f16", batch=8, kernel="mma*", **MIXED),
        Subject("sm_75", "sparse24-int4-g64z", "float", "bf16", 2, "cores*teams*"),
        Subject("sm_75", "lut6", "fp8", "f32", 4, "cores*split*", weights="palette"),
        Subject("sm_75", "f32", "float", "f16", 2, "cores*"),
    ],
    "vulkan": [
        Subject("core", "int4-g32", "float", "f32", 4, "stream*split*"),
        Subject("core", "f16", "float", "f16", 32, "registers*x8-*"),
        Subject("core", "sparse24-fp8-e5m2", "fp8", "bf16", 1, "stream*", LONG),
        Subject("core", "lut3-row", "mx-e2m1", "f32", 16, "registers*"),
        Subject("core", "f32", "float", "bf16", 1, "stream*", EVEN),
        Subject("core", activations="int8", io_type="f16", batch=2, kernel="stream*", **MIXED),
        Subject("subgroup", "Q5_1", "float", "f16", 2, "stream*", EVEN),
        Subject("subgroup", "lut8-row", "float", "f32", 1, "stream*"),
        Subject("dot", "Q4_K", "int8", "f32", 16, "registers.int8*", K_QUANT),
        Subject("dot", "sparse24-int4-g64z", "int8", "f32", 1, "stream.int8*"),
        Subject("dot", "mx-e2m1", "int8-row", "f32", 2, "stream.int8*"),
        Subject("matrix", "int4", "float", "f16", 32, "matrix.f16*"),
        Subject("matrix_int8", "int8-g32", "int8", "f32", 32, "matrix.int8*k32"),
    ],
}
