"""Arithmetic, against the host's versions of the same source, and against exact fractions."""

import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p
from fractions import Fraction
from math import ceil, floor, trunc

import ml_dtypes
import numpy as np
import pytest
from simulator import KERNELS, compile_for_host, compile_ptx, cutlass_includes, kernel

NAMES = re.findall(r"^FUNCTION\((\w+)", (KERNELS / "numbers.cu").read_text(), re.MULTILINE)
EDGES = [0, 1, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF, 0x00800000, 0x3F800000, 0x7BFF7BFF, 0x7C000001]


def inputs():
    """Every half, then every triple of edge cases, then words at random."""
    words = np.random.default_rng(0).integers(1 << 32, size=(80 << 10, 3), dtype=np.uint32)
    words[: 1 << 16, 0] = words[: 1 << 16, 0] & 0xFFFF0000 | np.arange(1 << 16)
    edges = np.array(EDGES + [edge | 1 << 31 for edge in EDGES], np.uint32)
    triples = np.stack(np.meshgrid(edges, edges, edges), -1).reshape(-1, 3)
    words[1 << 16 :][: len(triples)] = triples
    return words


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder, includes = tmp_path_factory.mktemp("numbers"), cutlass_includes()
    with ThreadPoolExecutor(2) as pool:
        ptx = pool.submit(compile_ptx, "numbers.cu", 90, *includes)
        host = pool.submit(compile_for_host, "numbers.cu", folder, *includes)
    return ptx.result(), host.result(), inputs()


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES)
def test_the_device_agrees_with_the_host(gpu, compiled, name):
    ptx, host, words = compiled
    expected = np.empty(len(words), np.uint64)
    getattr(host, name)(c_void_p(words.ctypes.data), c_void_p(expected.ctypes.data), len(words))
    outputs = gpu.allocate(expected.nbytes)
    gpu.launch(
        gpu.function(ptx, name), gpu.upload(words), outputs, grid=len(words) // 256, block=256
    )
    got = gpu.download(outputs, len(words), np.uint64)
    wrong = [
        [hex(word) for word in (*words[i], got[i], expected[i])]
        for i in np.flatnonzero(got != expected)[:3]
    ]
    assert not wrong


@pytest.mark.full
def test_that_source_reaches_the_packed_instructions(compiled):
    for instruction in ("lop3", "prmt", "dp4a", "fma.rn.f16x2", "mul.bf16x2", "e4m3x2", "ld.local"):
        assert instruction in compiled[0]


def apply(gpu, instruction, a, b, c):
    """The instruction has %r1, %r2 and %r3 to read, for each of 1,024 threads."""
    loads = "".join(f"ld.global.b32 %r{1 + i}, [%global+{4096 * i}];" for i in range(3))
    words = np.concatenate([np.resize(np.asarray(x).view(np.uint32), 1024) for x in (a, b, c)])
    return gpu.run(kernel(loads + instruction, 90), words, block=1024)[:1024]


def rounded(exact, dtype, to_integer):
    info = ml_dtypes.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    return float(to_integer(exact / unit) * unit)


@pytest.mark.parametrize(
    ("form", "dtype", "to_integer"),
    [
        ("rn.f16x2", np.float16, round),
        ("rn.bf16x2", ml_dtypes.bfloat16, round),
        ("rn.f32", np.float32, round),
        ("rz.f32", np.float32, trunc),
        ("rm.f32", np.float32, floor),
        ("rp.f32", np.float32, ceil),
    ],
)
def test_a_fused_multiply_add_rounds_once(gpu, form, dtype, to_integer):
    """Many products lie halfway between two values, where an addend too small to see decides."""
    random, info = np.random.default_rng(1), ml_dtypes.finfo(dtype)
    count, lowest = 4096 // np.dtype(dtype).itemsize, info.minexp - info.nmant
    a, c = random.uniform(-2, 2, (2, count)) * 2.0 ** random.integers(lowest, 12, (2, count))
    b = random.choice([1.5, -3, 0.625, 1.2345], count)
    a, b, c = (values.astype(dtype) for values in (a, b, c))
    exact = (
        Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        for x, y, z in zip(a, b, c, strict=True)
    )
    got = apply(gpu, f"fma.{form} %r0, %r1, %r2, %r3;", a, b, c).view(dtype)
    assert got.astype(float).tolist() == [rounded(value, dtype, to_integer) for value in exact]


@pytest.fixture
def words():
    return np.random.default_rng(2).integers(1 << 32, size=(3, 1024), dtype=np.uint32)


@pytest.mark.parametrize("a_type", ["u", "s"])
@pytest.mark.parametrize("b_type", ["u", "s"])
def test_dp4a(gpu, words, a_type, b_type):
    a, b = (
        row.view("i1" if kind == "s" else "u1").reshape(-1, 4).astype(int)
        for row, kind in ((words[0], a_type), (words[1], b_type))
    )
    got = apply(gpu, f"dp4a.{a_type}32.{b_type}32 %r0, %r1, %r2, %r3;", *words)
    assert np.array_equal(got, ((a * b).sum(1) + words[2]).astype(np.uint32))


def test_lop3_gives_its_table_for_the_inputs_that_define_it(gpu):
    body = "".join(
        f"lop3.b32 %r1, 0xf0, 0xcc, 0xaa, {table}; st.global.u8 [%data+{4 + table}], %r1;"
        for table in range(256)
    )
    assert gpu.run(kernel(body), block=1).view(np.uint8)[4:260].tolist() == list(range(256))


def test_prmt_picks_bytes_and_signs(gpu, words):
    pool = np.ascontiguousarray(words[:2].T).view(np.int8)
    nibbles = words[2, :, None] >> np.arange(0, 16, 4) & 15
    expected = np.take_along_axis(np.hstack([pool, pool >> 7]), nibbles, 1)
    assert apply(gpu, "prmt.b32 %r0, %r1, %r2, %r3;", *words).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("shl.b32 %r0, 1, 32;", 0),
        ("shr.s32 %r0, -8, 99;", 0xFFFFFFFF),
        ("bfe.s32 %r0, 0x80000000, 28, 9;", 0xFFFFFFF8),
        ("bfe.s32 %r0, -1, 4, 0;", 0),
        ("bfe.u32 %r0, 0xabcd1234, 24, 16;", 0xAB),
        ("bfi.b32 %r0, 0xff5, 0x11111111, 28, 8;", 0x51111111),
        ("brev.b32 %r0, 0x00000036;", 0x6C000000),
        ("clz.b32 %r0, 0;", 32),
        ("div.s32 %r0, 0x80000000, -1;", 0x80000000),
        ("add.sat.s32 %r0, 0x7ffffff0, 99;", 0x7FFFFFFF),
        ("cvt.rni.s32.f32 %r0, 2.5;", 2),
        ("cvt.rzi.s32.f32 %r0, 1.0e+20;", 0x7FFFFFFF),
        ("cvt.rzi.s32.f32 %r0, 0f7fc00000;", 0),
        ("cvt.rni.sat.s8.f32 %r0, -300.0;", 0xFFFFFF80),
        ("cvt.sat.u8.s32 %r0, -5;", 0),
        ("cvt.sat.f32.f32 %r0, 7.0;", 0x3F800000),
        ("cvt.rn.satfinite.f16x2.f32 %r0, 1.0e9, -2.0;", 0x7BFFC000),
        ("add.ftz.f32 %r0, 0f00000001, 0f00000001;", 0),
        ("sub.rm.f32 %r0, 1.0, 1.0;", 0x80000000),
        ("div.rz.f32 %r0, 1.0, 3.0;", 0x3EAAAAAA),
        ("mul.rz.f32 %r0, 0f7f000000, 4.0;", 0x7F7FFFFF),
        ("min.f32 %r0, 0.0, -0.0;", 0x80000000),
        ("max.NaN.f32 %r0, 1.0, 0f7fc00000;", 0x7FFFFFFF),
        ("ex2.approx.ftz.f32 %r0, 3.0;", 0x41000000),
        ("testp.subnormal.f32 %p0, 0f00000001; selp.b32 %r0, 5, 6, %p0;", 5),
        ("mov.pred %p2, 0; setp.lo.or.u32 %p0|%p1, 2, 1, %p2; selp.b32 %r0, 5, 6, %p1;", 5),
        ("mov.b64 {_, %r0}, 0x1122334455667788;", 0x11223344),
    ],
)
def test_the_corners_that_the_isa_spells_out(gpu, instruction, expected):
    assert gpu.run(kernel(instruction))[0] == expected
