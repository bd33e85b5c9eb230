"""libopscope's interface, called as a program would call it."""

import ctypes as c
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.calls import Args, Buffer
from support.helpers import TABLE_VERSION, gaussian, generate, product

INVALID_ARGUMENT, BAD_FILE, TOO_NEW, UNSUPPORTED = 1, 2, 3, 4
WEIGHTS = gaussian(150, 700)


class NewerArgs(Args):
    _fields_ = (("addition", c.c_uint64),)


class Runtime:
    def __init__(self):
        generate(WEIGHTS, "--format", "f32", "--batch", "1,8")
        self.library = c.CDLL(str(Path("w.opscope/lib/libopscope.so").resolve()))
        self.library.opscope_last_error.restype = c.c_char_p
        self.library.opscope_find.restype = c.c_void_p
        self.library.opscope_workspace_size.restype = c.c_size_t
        model, self.instance = c.c_void_p(), c.c_void_p()
        assert self.library.opscope_open_bundle(b"w.opscope", c.byref(model)) == 0
        assert self.library.opscope_bind(model, None, c.byref(self.instance)) == 0
        self.op = c.c_void_p(self.library.opscope_find(self.instance, b"w"))

    def message(self):
        return self.library.opscope_last_error().decode()

    def matmul(self, x, y, /, kind=Args, **fields):
        size = self.library.opscope_workspace_size(self.op, c.c_size_t(len(x)))
        workspace = np.empty(size + 1, np.uint8)
        args = kind(size=c.sizeof(kind), m=len(x), x=Buffer(x.ctypes.data), y=Buffer(y.ctypes.data))
        args.workspace = Buffer(workspace.ctypes.data, 1)
        for name, value in fields.items():
            setattr(args, name, value)
        return self.library.opscope_matmul(self.op, c.byref(args))

    def open(self, table, weights):
        return self.library.opscope_open(table, weights, c.byref(c.c_void_p()))


@pytest.fixture
def runtime():
    return Runtime()


def test_bias_strides_and_accumulation(runtime):
    x, y, bias = gaussian(11, 705)[:, 1:701], gaussian(11, 160, seed=1), gaussian(1, 150, seed=2)
    expected = y.astype(np.float64)
    expected[:, :150] += product(x, WEIGHTS) + bias
    extras = {"x_stride": 705, "y_stride": 160, "accumulate": 1, "bias": Buffer(bias.ctypes.data)}
    assert runtime.matmul(x, y, **extras) == 0
    np.testing.assert_allclose(y, expected, atol=1e-3)


def test_every_batch_size_from_many_threads_and_one_pool(runtime):
    pool = c.c_void_p()
    assert runtime.library.opscope_pool_create(3, c.byref(pool)) == 0
    parallel_for = c.cast(runtime.library.opscope_pool_run, c.c_void_p)

    def check(m):
        x, y = gaussian(m, 700, seed=m), np.empty((m, 150), np.float32)
        assert runtime.matmul(x, y, parallel_for=parallel_for, parallel_context=pool) == 0
        np.testing.assert_allclose(y, product(x, WEIGHTS), atol=1e-3)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(1, 71)))
    runtime.library.opscope_pool_destroy(pool)


def test_empty_batch_touches_nothing(runtime):
    assert runtime.library.opscope_matmul(runtime.op, c.byref(Args(size=c.sizeof(Args)))) == 0


def test_bad_arguments_are_refused(runtime):
    x, y = gaussian(2, 700), np.zeros((2, 150), np.float32)
    cases = (
        ({"size": 0}, "sizeof"),
        ({"x_stride": 699}, "x_stride"),
        ({"workspace": Buffer()}, "null"),
        ({"x": Buffer(x.ctypes.data, 1)}, "aligned"),
        ({"m": 2**62}, "addressed"),
    )
    for fields, cause in cases:
        assert runtime.matmul(x, y, **fields) == INVALID_ARGUMENT
        assert cause in runtime.message()
    assert not y.any()
    assert runtime.library.opscope_find(runtime.instance, b"absent") is None
    assert "absent" in runtime.message()


def test_newer_callers_work_until_they_use_a_newer_field(runtime):
    x, y = gaussian(2, 700), np.zeros((2, 150), np.float32)
    assert runtime.matmul(x, y, NewerArgs) == 0
    assert runtime.matmul(x, y, NewerArgs, addition=1) == TOO_NEW


def test_newer_tables_and_missing_plans_are_refused(runtime):
    weights = b"w.opscope/weights.opw"
    assert runtime.open((c.c_uint32 * 4)(99), weights) == TOO_NEW
    assert runtime.open((c.c_uint32 * 4)(1), weights) == BAD_FILE
    no_plans, model = (c.c_uint32 * 4)(TABLE_VERSION), c.c_void_p()
    assert runtime.library.opscope_open(no_plans, weights, c.byref(model)) == 0
    assert runtime.library.opscope_bind(model, None, c.byref(c.c_void_p())) == UNSUPPORTED
    assert "no cpu plan for 'w'" in runtime.message()


def test_any_truncation_or_flipped_header_byte_is_refused(runtime):
    whole, table = Path("w.opscope/weights.opw").read_bytes(), (c.c_uint32 * 4)(TABLE_VERSION)
    assert runtime.open(table, b"w.opscope/weights.opw") == 0
    damaged = [whole[:length] for length in (0, 10, 64, len(whole) // 2, len(whole) - 1)]
    for at in (*range(48), len(whole) // 2, len(whole) - 100):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in damaged:
        Path("bad.opw").write_bytes(content)
        assert runtime.open(table, b"bad.opw") in (BAD_FILE, TOO_NEW)


def test_a_regenerated_bundle_opens_while_the_old_one_is_in_use(runtime):
    generate(WEIGHTS, "--format", "int4")
    model = c.c_void_p()
    assert runtime.library.opscope_open_bundle(b"w.opscope", c.byref(model)) == 0
    assert runtime.library.opscope_bind(model, None, c.byref(c.c_void_p())) == 0
    x, y = gaussian(2, 700), np.zeros((2, 150), np.float32)
    assert runtime.matmul(x, y) == 0
    np.testing.assert_allclose(y, product(x, WEIGHTS), atol=1e-3)


def test_each_plan_serves_little_beyond_its_own_batch():
    generate(WEIGHTS, "--format", "f32", "--batch", "1,8,64")
    table = Path("w.opscope/src/table.c").read_text()
    assert re.findall(r"largest_m = (\w+)", table)[:3] == ["1", "12", "UINT64_MAX"]
