"""Measures the time to the first token, and the peak memory, beside llama.cpp's repacking."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from .models import Model
from .programs import DEFAULT, OURS, Program, buffer_bytes
from .results import Load

LOADS = 3


def load_once(program: Program, path: Path, threads: int) -> tuple[float, int, int]:
    # The second test only keeps the process alive, so that its memory can be read.
    tests = ["-t", str(threads), "-p", "0", "-n", "1,512", "-r", "1"]
    start = time.perf_counter()
    with closing(program.start_bench(path, *tests)) as bench:
        bench.next_test()
        seconds, log = time.perf_counter() - start, bench.log()
        program.check_log(log)
        packed = buffer_bytes(log, "opscope" if program.name in OURS else "repack")
        return seconds, bench.peak_bytes(), packed


def measure(model: Model, folder: Path, programs: Sequence[Program], threads: int) -> Load:
    load = Load(str(model), {}, {}, {})
    for program in [p for p in programs if p.name in (DEFAULT, *OURS)] * LOADS:
        name = program.name
        seconds, peak, load.packed_bytes[name] = load_once(program, model.path(folder), threads)
        load.seconds[name] = min(seconds, load.seconds.get(name, seconds))
        load.peak_bytes[name] = max(peak, load.peak_bytes.get(name, 0))
    return load
