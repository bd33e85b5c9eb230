"""What orders threads and blocks besides __syncthreads(): named barriers, atomics, and the wait for
an earlier grid. And the registers and shared memory that a wgmma holds."""

import ctypes

import numpy as np
import pytest
from simulator import DriverError, kernel

# Warp 0 stores and goes on. Warp 1 waits for it, and reads.
HAND_OVER = """
    setp.lt.u32 %p0, %t, 32;
    @%p0 st.shared.u32 [%shared], %t;
    @%p0 bar.arrive 3, 64;
    @!%p0 bar.sync 3, 64;
    @!%p0 ld.shared.u32 %r0, [%shared-128];
"""


def test_an_arrival_releases_without_waiting(gpu):
    assert list(gpu.run(kernel(HAND_OVER), block=64)[32:64]) == list(range(32))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bar.arrive 3", "bar.arrive 4", "deadlock"),
        ("bar.arrive 3, 64", "bar.arrive 3, 96", "another warp gave"),
        (
            "@%p0 bar.arrive 3, 64;",
            "@%p0 bar.arrive 3, 64; @%p0 st.shared.u32 [%shared], 0;",
            "race",
        ),
    ],
)
def test_a_misused_named_barrier_is_caught(gpu, old, new, message):
    with pytest.raises(DriverError, match=message):
        gpu.run(kernel(HAND_OVER.replace(old, new)), block=64)


# Each block stores 32 words from word 64 on, and counts itself in word 32. The last adds them all.
LAST_BLOCK_ADDS = """
    mov.u32 %r1, %ctaid.x; mad.wide.u32 %d0, %r1, 128, %global; add.u32 %r1, %r1, %t;
    st.global.u32 [%d0+256], %r1;
    bar.warp.sync 0xffffffff; // release
    setp.eq.u32 %p0, %t, 0;
    @%p0 atom.acq_rel.gpu.global.add.u32 %r2, [%data+128], 1;
    bar.warp.sync -1; // acquire
    shfl.sync.idx.b32 %r2, %r2, 0, 31, -1; setp.ne.u32 %p1, %r2, 1;
    @%p1 ret;
    ld.global.u32 %r3, [%global+256]; ld.global.u32 %r4, [%global+384];
    add.u32 %r3, %r3, %r4; st.global.u32 [%global], %r3;
    ret;
"""


def test_atomics_order_one_block_after_another(gpu):
    words = gpu.run(kernel(LAST_BLOCK_ADDS), np.zeros(128, np.uint32), grid=2)
    assert list(words[:33]) == [*range(1, 65, 2), 2]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("acq_rel", "relaxed"),
        ("acq_rel", "release"),
        ("acq_rel", "acquire"),
        ("bar.warp.sync 0xffffffff;", ""),
        ("bar.warp.sync -1;", ""),
    ],
)
def test_blocks_that_are_not_ordered_race(gpu, old, new):
    with pytest.raises(DriverError, match="race: it reads global memory"):
        gpu.run(kernel(LAST_BLOCK_ADDS.replace(old, new)), np.zeros(128, np.uint32), grid=2)


def test_compare_and_swap_stores_only_on_a_match(gpu):
    body = "and.b32 %r1, %t, 1; atom.global.cas.b32 %r2, [%global+128], %r1, 7; mov.u32 %r0, %r2;"
    words = gpu.run(kernel(body), np.ones(64, np.uint32))
    assert list(words) == [1] * 32 + [1, 7] * 16


def launch_early(gpu, ptx, address):
    """With programmatic dependent launch."""
    attribute = (ctypes.c_int * 18)(6, 0, 1)
    config = np.array([1, 1, 1, 32, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0], np.uint32)
    config.view(np.uint64)[5] = ctypes.addressof(attribute)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    gpu.cuLaunchKernelEx(config.tobytes(), gpu.function(ptx), parameters, None)
    return gpu.download(address, 32)


def test_a_grid_that_starts_early_may_read_only_constants_until_it_waits(gpu):
    read, wait = "ld.global.u32 %r0, [%global];", "griddepcontrol.wait;"
    address = gpu.upload(np.arange(32, dtype=np.uint32))
    assert launch_early(gpu, kernel(read + wait, 90), address)[5] == 5  # no kernel has written it
    assert launch_early(gpu, kernel(wait + read, 90), address)[5] == 5
    with pytest.raises(DriverError, match=r"reads global memory .* before griddepcontrol\.wait"):
        launch_early(gpu, kernel(read + wait, 90), address)
    with pytest.raises(DriverError, match="writes global memory"):
        launch_early(gpu.start(), kernel("", 90), gpu.allocate(128))


# A and B are all ones, so each sum is 16.
ONES = """
    st.shared.u32 [%shared], 0x3c003c00; fence.proxy.async; bar.sync 0;
    mov.u32 %r1, 0x3c003c00; add.u32 %r2, %r1, 0; mov.u64 %d0, 0x1000080000; setp.ne.u32 %p0, 0, 0;
    wgmma.fence.sync.aligned; // issue
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4, %r5, %r6, %r7}, {%r1, %r1, %r1, %r2},
        %d0, %p0, 1, 1, 0;
    wgmma.commit_group.sync.aligned; // in flight
    wgmma.wait_group.sync.aligned 0;
    cvt.rzi.u32.f32 %r0, %r7;
"""


def test_a_wgmma_by_hand(gpu):
    assert list(gpu.run(kernel(ONES, "90a"), block=128)[:128]) == [16] * 128
    with pytest.raises(DriverError, match="needs the target sm_90a"):
        gpu.load(kernel(ONES, 90))
    with pytest.raises(DriverError, match="transposed operands of wgmma are not simulated"):
        gpu.load(kernel(ONES.replace("1, 1, 0;", "1, 1, 1;"), "90a"))
    with pytest.raises(DriverError, match="needs a warpgroup"):
        gpu.run(kernel(ONES, "90a"), block=96)


@pytest.mark.parametrize(
    ("place", "added", "message"),
    [
        ("// issue", "add.u32 %r2, %r1, 0;", "no wgmma.fence .* a register of A"),
        ("// issue", "add.u32 %r4, %r1, 0;", "no wgmma.fence .* an accumulator"),
        ("// in flight", "add.u32 %r2, %r1, 0;", "writes an operand"),
        ("// in flight", "add.u32 %r9, %r5, 0;", "reads an accumulator"),
        ("// in flight", "mov.b32 %r8, %r5; add.u32 %r9, %r8, 0;", "reads an accumulator"),
        ("// in flight", "bar.sync 0; st.shared.u32 [%shared], 0;", "race"),
    ],
)
def test_what_a_wgmma_holds_may_not_be_touched(gpu, place, added, message):
    with pytest.raises(DriverError, match=message):
        gpu.run(kernel(ONES.replace(place, added), "90a"), block=128)


def dot_product(gpu, target, addend, small):
    """addend, plus 16 products of 1 and `small`, through one mma."""
    bits = int(np.float16(small).view(np.uint16)) * 0x10001
    body = f"""
        mov.u32 %r1, 0x3c003c00; mov.u32 %r2, {bits}; mov.b32 %r3, {np.float32(addend).view("u4")};
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {{%r0, %r4, %r5, %r6}},
            {{%r1, %r1, %r1, %r1}}, {{%r2, %r2}}, {{%r3, %r3, %r3, %r3}};
    """
    return float(gpu.run(kernel(body, target)).view(np.float32)[0])


@pytest.mark.parametrize(("device", "target", "bits"), [(0, 80, 24), (4, 90, 25)])
def test_tensor_cores_truncate_each_product_and_their_sum(driver, device, target, bits):
    gpu = driver.start(device)
    large = 2.0**20
    last_place = large * 2.0**-bits
    assert dot_product(gpu, target, large, last_place) == large + 16 * last_place
    assert dot_product(gpu, target, large, 0.99 * last_place) == large
    assert dot_product(gpu, target, large, -0.99 * last_place) == large
    assert dot_product(gpu, target, large, 1.99 * last_place) == large + 16 * last_place
    # Past 2^21 an ulp is 1/4. The sum is at a tie, which rounding to even would take up.
    assert dot_product(gpu, target, 2 * large - 0.125, 0.125) == 2 * large + 1.75
