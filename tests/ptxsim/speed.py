"""Prints the simulator's speed on one core: PYTHONPATH=tests python tests/ptxsim/speed.py"""

import os
import tempfile
import time
from pathlib import Path

from simulator import CLASSES, Driver
from test_ptxsim_cutlass import TYPES, Gemms

SIZE, DEPTH = 512, 2048


class TimedDriver(Driver):
    """Keeps the processor time of the last launch, which other programs disturb least."""

    def launch(self, *arguments, **options):
        start = time.process_time()
        super().launch(*arguments, **options)
        self.seconds = time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        gemms = Gemms(Path(folder))
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    gpu = TimedDriver().start()
    gpu.observe()
    for name in TYPES:
        assert gemms.is_exact(gpu, name, SIZE, SIZE, DEPTH)
        instructions = sum(gpu.counters[kind] for kind in CLASSES.split())
        products = sum(gpu.counters[f"{kind}_multiply_adds"] for kind in ("half", "int8", "fp8"))
        print(
            f"{name:16} {instructions / gpu.seconds / 1e6:5.1f} M warp instructions/s"
            f" {products / gpu.seconds / 1e9:5.1f} G multiply-adds/s"
        )


if __name__ == "__main__":
    main()
