"""A kernel and inputs for each matrix instruction.

Each thread loads its registers from its own words of the input, runs the instruction once, and
stores its four accumulators. Nothing here knows the fragments' layouts, so the outputs test them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]

BLOCKS = 8
A_WORDS, B_WORDS, ACCUMULATORS = 4, 4, 4
THREAD_WORDS = A_WORDS + B_WORDS + ACCUMULATORS + 1  # the last is the 2:4 metadata
A, SUMS = "{w0, w1, w2, w3}", "{w8, w9, w10, w11}"
# The bits of the exponent and of the mantissa.
FLOATS = {"f32": (8, 23), "f16": (5, 10), "bf16": (8, 7), "e4m3": (4, 3), "e5m2": (5, 2)}
METADATA_NIBBLES = (0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110)


@dataclass(frozen=True)
class Instruction:
    family: str  # mma or wgmma
    type: str
    is_sparse: bool = False

    @property
    def name(self) -> str:
        return f"{self.family}{'.sp' * self.is_sparse}.{self.type}"

    @property
    def threads(self) -> int:
        return 128 if self.family == "wgmma" else 32

    @property
    def accumulator(self) -> str:
        return "s32" if self.type == "s8" else "f32"

    @property
    def k(self) -> int:
        return (16 if self.type in ("f16", "bf16") else 32) * (1 + self.is_sparse)


def instructions_of(capability: int) -> list[Instruction]:
    families = ["mma"] * (capability >= 80) + ["wgmma"] * (capability == 90)
    types = ["f16", "bf16", "s8"] + ["e4m3", "e5m2"] * (capability >= 89)
    return [
        Instruction(family, type_, is_sparse)
        for family in families
        for is_sparse in (False, True)
        for type_ in (types[:2] if is_sparse else types)
    ]


def mma_lines(instruction: Instruction) -> str:
    sums, operands = instruction.accumulator, instruction.type
    opcode = f"mma{'.sp' * instruction.is_sparse}.sync.aligned.m16n8k{instruction.k}.row.col"
    b, metadata = ("{w4, w5, w6, w7}", ", w12, 0") if instruction.is_sparse else ("{w4, w5}", "")
    return f"""
    {opcode}.{sums}.{operands}.{operands}.{sums} {SUMS}, {A}, {b}, {SUMS}{metadata};"""


def wgmma_lines(instruction: Instruction) -> str:
    """B is each thread's first word of it, in core matrices of 128 bytes with no swizzle."""
    operands = instruction.type
    opcode = f"wgmma.mma_async{'.sp' * instruction.is_sparse}.sync.aligned.m64n8k{instruction.k}"
    metadata = ", w12, 0" if instruction.is_sparse else ""
    signs = "" if operands == "s8" else ", 1, 1"
    transpose = ", 0" if operands in ("f16", "bf16") else ""
    strides = (512 >> 4) << 32 | (128 >> 4) << 16
    return f"""
    mov.u32 start, tile;
    mad.lo.u32 index, thread, 4, start;
    st.shared.b32 [index], w4;
    fence.proxy.async;
    bar.sync 0;
    bfe.u32 start, start, 4, 14;
    cvt.u64.u32 descriptor, start;
    or.b64 descriptor, descriptor, {strides:#x};
    setp.lt.u32 accumulates, thread, {instruction.threads};
    wgmma.fence.sync.aligned;
    {opcode}.{instruction.accumulator}.{operands}.{operands}
        {SUMS}, {A}, descriptor{metadata}, accumulates{signs}{transpose};
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0;"""


def ptx_of(instruction: Instruction, capability: int) -> str:
    is_wgmma = instruction.family == "wgmma"
    target = "sm_90a" if is_wgmma else "sm_89" if capability >= 89 else "sm_80"
    loads = "\n    ".join(f"ld.global.b32 w{i}, [source + {4 * i}];" for i in range(THREAD_WORDS))
    return f""".version 8.4
.target {target}
.address_size 64
.visible .entry fixture(.param .u64 inputs, .param .u64 outputs) {{
    .shared .align 128 .b8 tile[512];
    .reg .b32 w<{THREAD_WORDS}>;
    .reg .b32 thread, index, start;
    .reg .b64 source, destination, descriptor;
    .reg .pred accumulates;
    mov.u32 thread, %tid.x;
    mov.u32 index, %ctaid.x;
    mad.lo.u32 index, index, {instruction.threads}, thread;
    ld.param.u64 source, [inputs];
    ld.param.u64 destination, [outputs];
    mad.wide.u32 source, index, {4 * THREAD_WORDS}, source;
    mad.wide.u32 destination, index, {4 * ACCUMULATORS}, destination;
    {loads}{wgmma_lines(instruction) if is_wgmma else mma_lines(instruction)}
    st.global.v4.b32 [destination], {SUMS};
    ret;
}}
"""


def pack(fields: NDArray[np.int64], bits: int) -> Words:
    """Joins the last axis into words."""
    words: Words = (fields << bits * np.arange(32 // bits)).sum(axis=-1).astype(np.uint32)
    return words


def random_words(rng: np.random.Generator, type_: str, threads: int, count: int) -> Words:
    """Finite values. Each block's exponents spread further, so that more bits are shifted out."""
    shape = (BLOCKS, threads, count)
    if type_ in ("s8", "s32"):
        limit = 1 << (31 if type_ == "s8" else 20)
        return rng.integers(-limit, limit, shape).astype(np.uint32)
    exponent_bits, mantissa_bits = FLOATS[type_]
    bits = 1 + exponent_bits + mantissa_bits
    size = (*shape, 32 // bits)
    spread = np.arange(BLOCKS).reshape(-1, 1, 1, 1)
    exponents = (1 << exponent_bits - 1) - 1 + rng.integers(-spread, spread + 1, size)
    signs, mantissas = rng.integers(2, size=size), rng.integers(1 << mantissa_bits, size=size)
    return pack(signs << bits - 1 | exponents << mantissa_bits | mantissas, bits)


def inputs_of(instruction: Instruction) -> Words:
    """Blocks by threads by words."""
    rng, threads = np.random.default_rng(0), instruction.threads
    operands = random_words(rng, instruction.type, threads, A_WORDS + B_WORDS)
    sums = random_words(rng, instruction.accumulator, threads, ACCUMULATORS)
    metadata = pack(rng.choice(METADATA_NIBBLES, (BLOCKS, threads, 1, 8)), 4)
    return np.concatenate((operands, sums, metadata), axis=2)
