"""The driver API's limits, errors and capture, and the PTX that it refuses."""

import contextlib
import ctypes
import random
import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p, create_string_buffer

import numpy as np
import pytest
from simulator import LIBRARY, DriverError, kernel, line_of
from support.helpers import BUILD, run

DEVICES = {80: 163, 75: 64, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}  # KiB of shared memory
INCREMENT = kernel("ld.global.u32 %r0, [%global]; add.u32 %r0, %r0, 1;", 75)
SHARED_OPT_IN, DYNAMIC_SHARED_LIMIT = 97, 8
GLOBAL_CAPTURE, NON_BLOCKING = 0, 1


def refused(message):
    return pytest.raises(DriverError, match=message)


def device_names(driver):
    driver.cuInit(0)
    name = create_string_buffer(64)
    for device in range(driver.get("cuDeviceGetCount", kind=c_int).value):
        driver.cuDeviceGetName(name, len(name), device)
        yield name.value.decode()


@pytest.mark.usefixtures("driver")
def test_only_the_driver_api_is_exported():
    for library, extra in ((LIBRARY, ["ptxsim"]), (BUILD / "ptxsim-as-gpu/libcuda.so.1", [])):
        names = run("nm", "-Dj", "--defined-only", library).stdout.split()
        assert [name for name in names if not re.match("cu[A-Z]", name)] == extra
        assert "soname: [libcuda.so.1]" in run("readelf", "-d", library).stdout


def test_the_default_devices(driver):
    with refused("NOT_INITIALIZED"):
        driver.get("cuDeviceGetCount")
    assert list(device_names(driver)) == [f"PTX simulator (sm_{number})" for number in DEVICES]
    assert driver.library.cuGetExportTable(byref(c_void_p()), bytes(16)) == 801


def test_the_environment_lists_devices(driver, monkeypatch):
    for setting, message in (("sm_8", "INVALID_DEVICE.*'sm_8'"), ("", "NO_DEVICE")):
        monkeypatch.setenv("PTXSIM_DEVICES", setting)
        with refused(message):
            driver.cuInit(0)
    monkeypatch.setenv("PTXSIM_DEVICES", "sm_86,sm_90")
    assert list(device_names(driver)) == ["PTX simulator (sm_86)", "PTX simulator (sm_90)"]


def test_only_an_older_driver_refuses_newer_ptx(gpu, monkeypatch):
    gpu.load(INCREMENT.replace("9.0", "9.5"))
    monkeypatch.setenv("PTXSIM_DRIVER_VERSION", "12040")
    assert gpu.get("cuDriverGetVersion", kind=c_int).value == 12040
    gpu.load(INCREMENT.replace("9.0", "8.4"))
    with refused("UNSUPPORTED_PTX_VERSION"):
        gpu.load(INCREMENT.replace("9.0", "8.5"))


@pytest.mark.parametrize("image", ["\x7fELF\x02", kernel("", 100), kernel("", "80a")])
def test_code_that_is_not_for_the_device(gpu, image):
    with refused("NO_BINARY_FOR_GPU"):
        gpu.load(image)


@pytest.mark.parametrize(("device", "kib"), list(enumerate(DEVICES.values())))
def test_shared_memory_must_be_opted_into(driver, device, kib):
    gpu = driver.start(device)
    assert gpu.get("cuDeviceGetAttribute", SHARED_OPT_IN, device, kind=c_int).value == kib << 10
    function, data = gpu.function(kernel("st.shared.u8 [dynamic+49999], 0;", 75)), gpu.allocate(128)
    most = (kib << 10) - 4096
    with refused("INVALID_VALUE.*opted into only 45056"):
        gpu.launch(function, data, shared=45057)
    with refused("INVALID_VALUE"):
        gpu.cuFuncSetAttribute(function, DYNAMIC_SHARED_LIMIT, most + 1)
    gpu.cuFuncSetAttribute(function, DYNAMIC_SHARED_LIMIT, most)
    gpu.launch(function, data, shared=most)
    gpu.cuCtxSynchronize()


@pytest.mark.parametrize(
    ("shape", "directives"),
    [
        ({"block": 1025}, ""),
        ({"block": (32, 33)}, ""),
        ({"block": (1, 1, 65)}, ""),
        ({"block": 129}, ".maxntid 128, 1, 1 .minnctapersm 2"),
        ({"block": 32}, ".reqntid 64"),
        ({"grid": 0}, ""),
        ({"grid": (1, 65536)}, ""),
    ],
)
def test_a_launch_beyond_the_limits_fails_and_does_no_harm(gpu, shape, directives):
    with refused("INVALID_VALUE: test cannot have"):
        gpu.run(kernel("", directives=directives), **shape)
    assert gpu.run(INCREMENT)[0] == 1


def test_a_fault_is_reported_late_and_sticks(gpu):
    gpu.launch(gpu.function(INCREMENT), c_uint64(0))
    for call in (gpu.cuCtxSynchronize, lambda: gpu.allocate(4), lambda: gpu.load(INCREMENT)):
        with refused("ILLEGAL_ADDRESS: PTX line"):
            call()
    assert gpu.start().run(INCREMENT)[0] == 1


def test_each_thread_has_its_own_stack_of_contexts(gpu):
    with ThreadPoolExecutor(1) as pool, refused("INVALID_CONTEXT"):
        pool.submit(gpu.allocate, 4).result()
    function, data = gpu.function(INCREMENT), gpu.upload(np.zeros(32, np.uint32))
    primary = gpu.get("cuDevicePrimaryCtxRetain", 2)
    gpu.cuCtxPushCurrent_v2(primary)
    assert gpu.get("cuCtxGetDevice", kind=c_int).value == 2
    with refused("INVALID_HANDLE.*another context"):
        gpu.launch(function, data)
    gpu.launch(gpu.function(INCREMENT), data)
    with refused("no allocation of this context"):
        gpu.cuCtxSynchronize()
    gpu.cuDevicePrimaryCtxRelease_v2(2)
    with refused("CONTEXT_IS_DESTROYED"):
        gpu.allocate(4)
    assert gpu.get("cuCtxPopCurrent_v2").value == primary.value
    assert gpu.run(INCREMENT)[0] == 1


def test_memory_and_handles_are_checked(gpu):
    module, data = gpu.load(INCREMENT), gpu.allocate(100)
    function = gpu.function(module)
    assert data.value % 256 == 0
    assert data.value >> 55 == 3  # not a host's address
    with refused("101 bytes at offset 0 are not within"):
        gpu.download(data, 101, np.uint8)
    with refused("OUT_OF_MEMORY"):
        gpu.allocate(1 << 40)
    with refused("NOT_FOUND"):
        gpu.function(module, "other")
    gpu.cuMemFree_v2(data)
    with refused("INVALID_VALUE"):
        gpu.cuMemFree_v2(data)
    gpu.cuModuleUnload(module)
    with refused("INVALID_HANDLE"):
        gpu.launch(function, data)


def test_a_struct_is_passed_by_value(gpu):
    body = "mov.b64 %d0, data; ld.param.u16 %r0, [%d0+10];"
    ptx = kernel(body).replace(".param .u64 data", ".param .u8 first, .param .align 8 .b8 data[16]")
    data = gpu.allocate(4)
    gpu.launch(gpu.function(ptx), 0, (c_uint64 * 2)(data.value, 0x12345678), block=1)
    assert gpu.download(data, 1)[0] == 0x1234


def test_events_measure_the_hosts_time(gpu):
    start, end = (gpu.get("cuEventCreate", 0) for _ in range(2))
    gpu.cuEventRecord(start, None)
    with refused("not recorded"):
        gpu.get("cuEventElapsedTime", start, end)
    gpu.run(INCREMENT)
    gpu.cuEventRecord(end, None)
    assert 0 < gpu.get("cuEventElapsedTime", start, end, kind=c_float).value < 60_000


def test_captured_work_runs_only_when_its_graph_does(gpu):
    function, data = gpu.function(INCREMENT), gpu.upload(np.zeros(32, np.uint32))
    stream, argument = gpu.get("cuStreamCreate", NON_BLOCKING), c_uint64(data.value)
    gpu.cuStreamBeginCapture_v2(stream, GLOBAL_CAPTURE)
    gpu.cuMemsetD8Async(data, 7, c_size_t(1), stream)
    gpu.launch(function, argument, stream=stream)
    argument.value = 0
    graph, status = c_void_p(), c_int()
    gpu.cuStreamIsCapturing(stream, byref(status))
    gpu.cuStreamEndCapture(stream, byref(graph))
    executable = gpu.get("cuGraphInstantiateWithFlags", graph, c_uint64(0))
    gpu.cuGraphDestroy(graph)
    assert (status.value, gpu.download(data, 2).tolist()) == (1, [0, 0])
    for _ in range(3):
        gpu.cuGraphLaunch(executable, stream)
    gpu.cuGraphExecDestroy(executable)
    assert gpu.download(data, 2).tolist() == [8, 3]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda gpu, _: gpu.allocate(4), "UNSUPPORTED"),
        (lambda gpu, _: gpu.load(INCREMENT), "UNSUPPORTED"),
        (lambda gpu, _: gpu.cuCtxSynchronize(), "UNSUPPORTED"),
        (lambda gpu, stream: gpu.cuStreamSynchronize(stream), "UNSUPPORTED"),
        (lambda gpu, _: gpu.cuStreamSynchronize(None), "IMPLICIT"),
    ],
)
def test_an_unsafe_call_spoils_a_capture(gpu, call, error):
    stream = gpu.get("cuStreamCreate", 0)
    gpu.cuStreamBeginCapture_v2(stream, GLOBAL_CAPTURE)
    with refused(f"STREAM_CAPTURE_{error}"):
        call(gpu, stream)
    with refused("STREAM_CAPTURE_INVALIDATED"):
        gpu.cuStreamEndCapture(stream, byref(c_void_p()))
    call(gpu, stream)


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        (80, "frobnicate.b32 %r0;", "frobnicate.b32 is not an instruction"),
        (80, "add.u32.fast %r0, %t, 1;", "add.u32.fast is not an instruction"),
        (80, "ld.shared.nc.u32 %r0, [%shared];", "is not an instruction"),
        (80, "cvt.f16.f32 %h0, %r1;", "is not an instruction"),
        (80, "fma.f32 %r0, %t, %t, %t;", "is not an instruction"),
        (80, "add.u64 %d0, %t, 1;", "%t has 32 bits, where 64 are needed"),
        (80, "add.u32 %r16, %t, 1;", "expected a declared register"),
        (80, "{ .reg .b32 inner; } mov.u32 %r0, inner;", "inner is neither declared"),
        (80, "add.u32 %r0, %t;", "expected ','"),
        (80, "bra nowhere;", "there is no label nowhere"),
        (80, "cp.async.cg.shared.global [%shared], [%global], 8;", "cp.async.cg 16"),
        (80, ".shared .b8 big[49000]; st.shared.u8 [big], 0;", "static shared memory"),
        (80, ".global .b8 a[9000000]; .const .b8 b[9000000];", "variables take more than"),
        (75, "cp.async.commit_group;", "needs sm_80"),
        (75, "fma.rn.bf16x2 %r0, %t, %t, %t;", "needs sm_80"),
        (86, "cvt.rn.f16x2.e4m3x2 %r0, %h0;", "needs sm_89"),
        (86, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", "needs sm_89"),
        (89, "mul.bf16x2 %r0, %t, %t;", "needs sm_90"),
    ],
)
def test_ptx_is_refused_by_line(gpu, target, text, message):
    ptx, log = kernel(text, target), create_string_buffer(200)
    options = (c_int * 2)(5, 6)  # the error log, and its size
    values = (c_void_p * 2)(ctypes.addressof(log), len(log))
    with refused(f"INVALID_PTX: PTX line {line_of(ptx, text)}: .*{message}"):
        gpu.get("cuModuleLoadDataEx", ptx.encode(), 2, options, values)
    assert message in log.value.decode()
    assert values[1] == len(log.value)


def test_mangled_ptx_gets_an_error_and_never_a_crash(gpu):
    body = """
        .const .b16 table[4] = {1, -2}; .local .b32 stack[2]; .pragma "nounroll"; /* note */
        top: { .reg .pred q; setp.lt.and.s32 q|%p1, %t, 0f3f800000, !%p0; @!q bra top; }
        ld.v2.u32 {%r0, _}, [%global+-8]; mov.b32 {%h0, %h1}, %t; cvt.rn.f32.s16 %r1, %h0;
        cp.async.ca.shared.global [tile+4], [table], 4, %p0; shfl.sync.up.b32 %r0|%p0, %t, 1, 0, -1;
        mma.sp.sync.aligned.m16n8k64.row.col.s32.s8.u8.s32 {%r0, %r1, %r2, %r3},
            {%t, %t, %t, %t}, {%t, %t, %t, %t}, {0, 0, 0, 0}, %t, 0;
    """
    gpu.observe()
    gpu.load(kernel(body))
    pieces, chance = re.findall(r"[\w%]+|\s+|.", kernel(body)), random.Random(0)
    loaded = 0
    for _ in range(3000):
        mangled = pieces[: chance.choice([None, None, chance.randrange(1, len(pieces))])]
        mangled[chance.randrange(len(mangled))] = chance.choice([*pieces, "", "9" * 30, "\x80"])
        with contextlib.suppress(DriverError):
            gpu.cuModuleUnload(gpu.load("".join(mangled)))
            loaded += 1
    assert 100 < loaded < 1500
