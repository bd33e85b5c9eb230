"""What lanes do together, what they move, and how it is counted."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from simulator import kernel

LANES = np.arange(32)


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", LANES ^ 5),
        ("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1;", np.where(LANES % 8 < 3, LANES, LANES - 3)),
        ("shfl.sync.down.b32 %r0, %t, 3, 0x101f, -1;", np.where(LANES % 16 > 12, LANES, LANES + 3)),
        ("shfl.sync.idx.b32 %r0, %t, 6, 0x1c1f, -1;", LANES // 4 * 4 + 2),
        ("shfl.sync.down.b32 %r1|%p0, %t, 30, 31, -1; selp.u32 %r0, 1, 0, %p0;", LANES < 2),
        ("setp.lt.u32 %p0, %t, 4; vote.sync.ballot.b32 %r0, !%p0, -1;", 0xFFFFFFF0),
        ("setp.lt.u32 %p0, %t, 4; vote.sync.any.pred %p1, %p0, -1; @%p1 mov.u32 %r0, 1;", 1),
        ("setp.lt.u32 %p0, %t, 4; vote.sync.all.pred %p1, %p0, -1; @%p1 mov.u32 %r0, 1;", 0),
        ("sub.s32 %r1, %t, 9; redux.sync.max.s32 %r0, %r1, -1;", 22),
    ],
)
def test_collectives(gpu, instruction, expected):
    assert (gpu.run(kernel(instruction))[:32] == expected).all()


def test_lanes_meet_again_after_a_case_that_lies_at_the_end(gpu):
    body = """
        setp.lt.u32 %p0, %t, 5; @%p0 bra rare;
        joined: add.u32 %r1, %r1, 1; activemask.b32 %r0; bra done;
        rare: add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %t; @%p0 bra rare; bra joined;
        done:
    """
    assert (gpu.run(kernel(body))[:32] == 0xFFFFFFFF).all()


def test_lanes_may_synchronize_at_different_instructions(gpu):
    body = """
        and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra even;
        st.shared.u32 [%shared], %t; bar.warp.sync -1; bra done;
        even: bar.warp.sync -1; ld.shared.u32 %r0, [%shared+4];
        done:
    """
    assert (gpu.run(kernel(body))[:32:2] == LANES[1::2]).all()


def test_threads_that_exit_do_not_hold_up_a_barrier(gpu):
    body = """
        st.shared.u32 [%shared], %t; setp.ge.u32 %p0, %t, 40; @%p0 exit;
        bar.sync 0; ld.shared.u32 %r0, [%shared+160];
    """
    assert (gpu.run(kernel(body), block=80)[:40] == np.arange(40, 80)).all()


def test_a_generic_address_may_differ_in_its_space_from_lane_to_lane(gpu):
    body = """
        st.shared.u32 [%shared], -2; cvt.u64.u32 %d0, %shared; cvta.shared.u64 %d0, %d0;
        setp.lt.u32 %p0, %t, 7; selp.b64 %d0, %d0, %global, %p0; ld.s8 %r0, [%d0];
    """
    assert (gpu.run(kernel(body)).view(np.int32)[:32] == np.where(LANES < 7, -2, LANES)).all()


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ("", 0x04030201),
        (", %r1", [0, 1, 0x201, 0x30201] * 8),
        (", %p0", [0, *[0x04030201] * 3] * 8),
    ],
)
def test_cp_async_fills_what_its_source_lacks_with_zeros(gpu, tail, expected):
    body = f"""
        and.b32 %r1, %t, 3; setp.eq.u32 %p0, %r1, 0;
        createpolicy.fractional.L2::evict_first.b64 %d0, 1.0;
        cp.async.ca.shared.global.L2::cache_hint.L2::128B [%shared], [%global], 4{tail}, %d0;
        cp.async.wait_all; ld.shared.u32 %r0, [%shared];
    """
    assert (gpu.run(kernel(body), np.full(32, 0x04030201, np.uint32)) == expected).all()


BYTES = {"s8": np.int8, "u8": np.uint8}
FP8 = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


@pytest.mark.parametrize(
    ("a", "b"), [*itertools.product(BYTES, repeat=2), *itertools.product(FP8, repeat=2)]
)
def test_mma_takes_its_types_in_any_pairing(gpu, a, b):
    total, dtype = ("s32", np.int32) if a in BYTES else ("f32", np.float32)
    body = f"""
        mov.b32 %r4, 0xc5c5c5c5; mov.b32 %r5, 0xb3b3b3b3;
        mma.sync.aligned.m16n8k32.row.col.{total}.{a}.{b}.{total} {{%r0, %r1, %r2, %r3}},
            {{%r4, %r4, %r4, %r4}}, {{%r5, %r5}}, {{%r0, %r0, %r0, %r0}};
    """
    x, y = (
        float(np.uint8(bits).view((BYTES | FP8)[name])) for bits, name in ((0xC5, a), (0xB3, b))
    )
    assert (gpu.run(kernel(body, 89)).view(dtype)[:32] == 32 * x * y).all()


def counted(gpu, body, **options):
    """What these instructions add to the counters of an empty kernel."""
    gpu.observe()
    gpu.run(kernel(""), **options)
    before = gpu.counters
    gpu.run(kernel(body), **options)
    return {name: gpu.counters[name] - before[name] for name in before}


@pytest.mark.parametrize(
    ("size", "offsets", "wavefronts", "conflicts"),
    [
        (4, 4 * LANES, 1, 0),
        (4, 0 * LANES, 1, 0),
        (1, LANES, 1, 0),
        (4, 8 * LANES, 2, 1),
        (4, 128 * LANES, 32, 31),
        (4, 132 * (LANES % 31), 1, 0),
        (8, 8 * LANES, 2, 0),
        (8, 16 * LANES, 4, 2),
        (8, 8 * (LANES // 2), 1, 0),
        (16, 16 * LANES, 4, 0),
        (16, 16 * (LANES // 4), 2, 0),
        (16, 64 * LANES, 16, 12),
        ("ldmatrix", 16 * LANES, 4, 0),
        ("ldmatrix", 128 * LANES, 32, 28),
        ("ldmatrix", 128 * LANES + 16 * (LANES % 8), 4, 0),
    ],
)
def test_bank_conflicts(gpu, size, offsets, wavefronts, conflicts):
    four = "{%r4, %r5, %r6, %r7}"
    load = {1: "ld.u8 %r4", 4: "ld.u32 %r4", 8: "ld.u64 %d0", 16: f"ld.v4.u32 {four}"}.get(
        size, f"ldmatrix.sync.aligned.m8n8.x4.b16 {four}"
    )
    fill = "".join(f"st.shared.u32 [%shared+{128 * line}], 0;" for line in range(32))
    load = load.replace(" ", ".shared ", 1)
    body = f"{fill} bar.sync 0; ld.global.u32 %r1, [%global]; {load}, [%r1];"
    counters = counted(gpu, body, data=offsets.astype(np.uint32))
    assert (counters["shared_wavefronts"] - 32, counters["bank_conflicts"]) == (
        wavefronts,
        conflicts,
    )


@pytest.mark.parametrize(("arithmetic", "in_main_loop"), [("fma.rn.f32", 3), ("mad.lo.u32", 0)])
def test_a_main_loop_is_one_that_multiplies_and_adds(gpu, arithmetic, in_main_loop):
    body = f"""
        shl.b32 %r1, %shared, 1; st.shared.u32 [%r1], 0;
        again: ld.shared.u32 %r2, [%r1]; {arithmetic} %r2, %r2, %r2, %r2;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 3; @%p0 bra again;
    """
    counters = counted(gpu, body)
    assert (counters["bank_conflicts"], counters["main_loop_bank_conflicts"]) == (4, in_main_loop)


def test_instructions_are_counted_once_for_each_warp(gpu):
    body = """
        add.u32 %r0, %t, 1; mov.u32 %r1, %t; mul.f32 %r1, %r1, %r1; add.f16x2 %r1, %r1, %r1;
        div.u32 %r1, %t, 3; ld.global.u32 %r1, [%global+2048]; st.shared.u32 [%shared], %t;
        .local .b32 word; st.local.u32 [word], %t; bar.sync 0;
    """
    counters = counted(gpu, body, grid=5, block=70)
    for name in (
        "integer",
        "move",
        "float",
        "half",
        "convert",
        "global",
        "shared",
        "local",
        "control",
    ):
        assert counters[name] == 5 * 3, name
    assert (gpu.counters["blocks"], counters["barriers"], counters["matrix"]) == (5, 5, 0)


def test_traffic_is_counted_by_sector_and_by_allocation(gpu):
    body = """
        mad.wide.u32 %d0, %t, 16, %data; ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%d0+16];
        and.b32 %r1, %t, 3; mad.wide.u32 %d0, %r1, 64, %data; ld.global.u16 %r0, [%d0];
    """
    address, other = (gpu.upload(np.zeros(1024, np.uint32)) for _ in range(2))
    gpu.observe()
    gpu.launch(gpu.function(kernel(body)), address)
    assert (gpu.counters["sectors_read"], gpu.counters["sectors_written"]) == (17 + 4, 4)
    traffic = gpu.interface.take_traffic(address.value + 100)
    assert (traffic.sectors, traffic.bytes, traffic.wide_bytes) == (21, 512 + 64, 512)
    assert gpu.interface.take_traffic(address).bytes == gpu.interface.take_traffic(other).bytes == 0


def test_an_observer_chooses_blocks_with_x_varying_fastest(gpu):
    body = """
        mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ctaid.y; mov.u32 %r3, %ctaid.z;
        mad.lo.u32 %r1, %r2, 4, %r1; mad.lo.u32 %r1, %r3, 12, %r1;
        mad.wide.u32 %d0, %r1, 4, %data; st.global.u32 [%d0], 1; ret;
    """
    gpu.observe(lambda block: block in (1, 6, 23))
    ran = gpu.run(kernel(body), np.zeros(24, np.uint32), grid=(4, 3, 2))
    assert (np.flatnonzero(ran).tolist(), gpu.counters["blocks"]) == ([1, 6, 23], 3)
