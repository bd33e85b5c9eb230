"""Each kernel is sound until one piece of its text is replaced. The fault must then name the
line marked "here", and a race also the one marked "earlier"."""

import re
import signal
import subprocess
import sys
from ctypes import c_size_t

import numpy as np
import pytest
from simulator import KERNELS, DriverError, kernel, line_of

COPY = """
    mad.wide.u32 %d0, %t, 16, %data; mad.lo.u32 %r1, %t, 12, %shared;
    cp.async.cg.shared.global [%r1], [%d0], 16; // earlier
    cp.async.commit_group;
    cp.async.commit_group;
    cp.async.wait_group 1;
"""
EXCHANGE = """
    st.shared.u32 [%shared], 0; bar.sync 1;
    st.shared.u32 [%shared], %t; // earlier
    {barrier}
    xor.b32 %r1, %shared, {distance};
    ld.shared.u32 %r0, [%r1]; // here
"""
SPARSE = """
    mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 /* here */
        {%r0, %r1, %r2, %r3}, {1, 1, 1, 1}, {0, 0, 0, 0}, {0, 0, 0, 0}, 0x489cde44, 0;
"""
LOCAL = (
    ".local .align 4 .b8 stack[8]; st.local.u32 [stack], 1;\nld.local.u32 %r0, [stack+0]; // here"
)

# name: (kernel, sound text, faulty text, message)
CASES = {
    "missing barrier": (
        "st.shared.u32 [%shared], 0; bar.sync 1; xor.b32 %r1, %shared, 128;\n"
        "ld.shared.u32 %r0, [%r1]; // earlier\nbar.sync 0;\nst.shared.u32 [%shared], %t; // here",
        *("bar.sync 0;", "", "LAUNCH_FAILED.*race: it .* with no barrier between"),
    ),
    "missing warp barrier": (
        EXCHANGE.format(barrier="bar.warp.sync -1;", distance=4),
        *("bar.warp.sync -1;", "", r"race: it reads shared.*thread \(\d+,0,0\) wrote"),
    ),
    "barrier for the wrong half of a warp": (
        EXCHANGE.format(
            barrier="and.b32 %r2, %t, 16; shl.b32 %r2, 0xffff, %r2; bar.warp.sync %r2;", distance=32
        ),
        *("%shared, 32", "%shared, 64", "race: it reads shared"),
    ),
    "race on one byte of a wide write": (
        "mad.lo.u32 %r1, %t, 12, %shared; xor.b32 %r2, %r1, 16;\n"
        "st.shared.v4.u32 [%r1], {1, 2, 3, 4}; // earlier\nst.shared.u8 [%r1+15], 0; // here",
        *("[%r1+15]", "[%r2+15]", "race: it writes shared memory at offset"),
    ),
    "missing cp.async wait": (
        COPY + "    ld.shared.u32 %r0, [%r1+4]; // here",
        *("cp.async.wait_group 1;", "bar.sync 0;", "reads shared.*has waited for its cp.async"),
    ),
    "wait for too few groups": (
        COPY + "    st.shared.u32 [%r1], 0; // here",
        *("wait_group 1", "wait_group 2", "writes shared.*has waited for its cp.async"),
    ),
    "another thread's cp.async": (
        COPY + "    bar.sync 0; xor.b32 %r1, %r1, 16; ld.shared.u32 %r0, [%r1]; // here",
        *("bar.sync 0;", "", "race: it reads shared"),
    ),
    "misaligned global load": (
        "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%data+16]; // here",
        *("+16", "+8", "MISALIGNED_ADDRESS.*misaligned global read of 16 bytes"),
    ),
    "misaligned ldmatrix": (
        "st.shared.u32 [%shared], 0; bar.sync 0;\n"
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile+16]; // here",
        *("+16", "+8", "misaligned shared read"),
    ),
    "a byte past an allocation": (
        "ld.global.u8 %r0, [%data+4095]; // here",
        *("4095", "4096", "ILLEGAL_ADDRESS.*offset 4096 of an allocation of 4096"),
    ),
    "a byte before an allocation": (
        "st.u8 [%data+0], 1; // here",
        *("+0", "+-1", "global write of 1 bytes at offset -1 "),
    ),
    "null pointer": (
        "ld.global.u32 %r0, [%global]; // here",
        "%r0, [%global]",
        "%r0, [0]",
        "no allocation",
    ),
    "source of a cp.async past an allocation": (
        "cp.async.ca.shared.global [%shared], [%data+4096], 4, 0; // here",
        *("4, 0;", "4, 1;", "out-of-bounds global read of 1 bytes"),
    ),
    "past shared memory": (
        "st.shared.u8 [dynamic+9], 1; // here",
        *("+9", "+10", "out-of-bounds shared write.*offset 4106"),
    ),
    "past local memory": (LOCAL, "stack+0", "stack+8", "out-of-bounds local read"),
    "uninitialized local": (LOCAL, "stack+0", "stack+4", "uninitialized local read"),
    "uninitialized shared": (
        "st.shared.u32 [%shared], 0;\nld.shared.u32 %r0, [%shared]; // here",
        *("st.shared.u32", "st.shared.u16", "uninitialized shared read"),
    ),
    "blocks that write the same byte": (
        "mov.u32 %r1, %ctaid.x; min.u32 %r1, %r1, 9; mad.wide.u32 %d0, %r1, 1, %data;\n"
        "st.global.u8 [%d0+1024], 1; // here",
        *("%r1, 9", "%r1, 2", r"block \(3,0,0\).*race: it writes.*1026, which block \(2,0,0\)"),
    ),
    "unordered metadata": (SPARSE, "de44", "de14", "ILLEGAL_INSTRUCTION.*metadata: nibble 1"),
    "metadata of 0 beside values": (SPARSE, "de44", "de40", "illegal sparse metadata"),
    "mma in part of a warp": (
        "setp.eq.u32 %p0, %t, 99; @%p0 exit;" + SPARSE,
        "99",
        "7",
        "lane 7 has exited",
    ),
    "barrier that too few reach": ("bar.sync 0, 64; // here", "0, 64", "0, 96", "deadlock"),
    "warps at different barriers": (
        "shr.u32 %r1, %t, 6;\nbar.sync %r1; // here",
        *("%t, 6", "%t, 5", "LAUNCH_TIMEOUT.*deadlock"),
    ),
    "barrier that half a warp skips": (
        "setp.lt.u32 %p0, %t, 64;\n@%p0 bar.sync 0; // here",
        *("%t, 64", "%t, 48", "deadlock"),
    ),
    "shuffle without its own lane": (
        "shfl.sync.idx.b32 %r0, %t, 0, 31, 0xffffffff; // here",
        *("0xffffffff", "0xffff", "not in its own member mask"),
    ),
    "trap": (
        "setp.eq.u32 %p0, %t, 99;\n@%p0 trap; // here",
        *("99", "37", r"block \(0,0,0\), thread \(37,0,0\): trap"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_planted_fault_is_caught_at_its_line(gpu, name):
    body, sound, faulty, message = CASES[name]
    shape = {"grid": 4 if "blocks" in name else 1, "block": 64, "shared": 10}
    gpu.run(kernel(body), **shape)
    assert body.count(sound) == 1
    ptx = kernel(body.replace(sound, faulty))
    with pytest.raises(DriverError, match=message) as caught:
        gpu.run(ptx, **shape)
    lines = {line_of(ptx, mark) for mark in ("here", "earlier") if mark in ptx}
    assert {int(line) for line in re.findall(r"PTX line (\d+)", str(caught.value))} == lines
    assert "kernel test, block (" in str(caught.value)


def test_a_race_between_warps_is_caught_in_either_order(gpu):
    ptx = kernel(EXCHANGE.format(barrier="", distance=128).replace("xor.b32", "or.b32"))
    verbs = set()
    for block in range(8):
        gpu.start().observe(block.__eq__)
        with pytest.raises(DriverError, match="race") as caught:
            gpu.run(ptx, grid=8, block=64)
        verbs.add(re.search(r"race: it (\w+)", str(caught.value))[1])
    assert verbs == {"reads", "writes"}


def test_global_memory_is_uninitialized_until_something_writes_it(gpu):
    function = gpu.function(kernel("ld.global.u32 %r0, [%global]; // here"))
    fresh, copy = gpu.allocate(128), gpu.upload(np.zeros(32, np.uint32))
    assert (gpu.download(fresh, 128, np.uint8) == 0xFF).all()
    gpu.cuMemsetD8_v2(fresh, 1, c_size_t(127))
    gpu.cuMemcpyDtoD_v2(copy, fresh, c_size_t(128))
    gpu.launch(function, copy, block=31)
    gpu.cuCtxSynchronize()
    gpu.launch(function, copy, block=32)
    with pytest.raises(DriverError, match=r"\(31,0,0\): uninitialized global read.* offset 124 "):
        gpu.cuCtxSynchronize()


def test_the_first_faulty_block_is_reported_though_later_ones_never_end(gpu, capfd):
    body = """
        mov.u32 %r1, %ctaid.x; setp.gt.u32 %p0, %r1, 5; forever: @%p0 bra forever;
        slow: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 9999; @%p0 bra slow;
        setp.eq.u32 %p0, %r1, 5; @%p0 trap;
    """
    with pytest.raises(DriverError, match=r"block \(5,0,0\)"):
        gpu.run(kernel(body), grid=100)
    assert re.match(r"ptxsim: PTX line \d+, kernel test, block \(5", capfd.readouterr().err)


@pytest.mark.usefixtures("driver")
def test_a_kernel_that_never_ends_dies_with_its_process():
    program = f"""if True:
        import signal, sys
        sys.path += {[str(KERNELS.parent), str(KERNELS.parent.parent)]}
        from simulator import Driver, kernel
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        Driver().start().run(kernel("forever: bra forever;"), grid=4)
    """
    done = subprocess.run([sys.executable, "-B", "-c", program], timeout=60, check=False)
    assert done.returncode == -signal.SIGALRM
