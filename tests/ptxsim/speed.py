"""Prints the simulator's speed on one core: PYTHONPATH=tests python tests/ptxsim/speed.py"""

import os
import tempfile
import time
from pathlib import Path

from simulator import CLASSES, Driver, kernel
from test_ptxsim_cutlass import TYPES, Gemms

SIZE, DEPTH = 512, 2048

# The mix of a kernel without tensor cores: it loads codes and activations, decodes, and multiplies.
DECODING_STEP = """
    lop3.b32 %r3, %r1, 0x000f000f, 0x64006400, 0xea; shr.u32 %r1, %r1, 4;
    sub.f16x2 %r3, %r3, 0x64086408; mov.b32 {%h0, %h1}, %r3;
    cvt.f32.f16 %r4, %h0; fma.rn.f32 %r0, %r4, %r2, %r0;
    cvt.f32.f16 %r4, %h1; fma.rn.f32 %r0, %r4, %r2, %r0;
"""
DECODING_LOOP = f"""
    st.shared.f32 [%shared], 1.0; mov.u32 %r5, 0;
    again: ld.global.u32 %r1, [%global+2048]; ld.shared.f32 %r2, [%shared]; {4 * DECODING_STEP}
    add.u32 %r5, %r5, 1; setp.lt.u32 %p0, %r5, 1000; @%p0 bra again;
"""


class TimedDriver(Driver):
    """Keeps the processor time of the last launch, which other programs disturb least."""

    def launch(self, *arguments, **options):
        start = time.process_time()
        super().launch(*arguments, **options)
        self.seconds = time.process_time() - start


def print_speed(gpu, name):
    instructions = sum(gpu.counters[kind] for kind in CLASSES.split())
    products = sum(gpu.counters[f"{kind}_multiply_adds"] for kind in ("half", "int8", "fp8"))
    print(
        f"{name:16} {instructions / gpu.seconds / 1e6:5.1f} M warp instructions/s"
        f" {products / gpu.seconds / 1e9:5.1f} G multiply-adds/s"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        gemms = Gemms(Path(folder))
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    gpu = TimedDriver().start()
    gpu.observe()
    for name in TYPES:
        assert gemms.is_exact(gpu, name, SIZE, SIZE, DEPTH)
        print_speed(gpu, name)
    gpu.run(kernel(DECODING_LOOP), grid=64, block=128)
    print_speed(gpu, "decoding loop")


if __name__ == "__main__":
    main()
