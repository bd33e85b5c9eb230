#!/usr/bin/env python3
"""Checks that busy neighbours do not mislead quick searches.

    bench/disturbance.py build                # the folder with the programs, on an idle machine
    bench/disturbance.py build --searches 20 --busy 4

Each problem is searched on the idle machine, and then again and again beside busy processes, each
time in a cache that holds only compiled objects. The distinct winners are then timed in turns on
the idle machine. It exits with 1 if a winner is over 1.3 times slower than the idle search's, or if
a cached time is off by over 2 times from what its kernel takes on the idle machine.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Report = dict[str, Any]

MAX_SLOWDOWN = 1.3
MAX_TIME_ERROR = 2.0
TIMING_ROUNDS = 3


@dataclass(frozen=True)
class Problem:
    format: str
    shape: str
    batch: int
    threads: int


# Timed whole and in slices; bound by memory and by arithmetic; on one thread and on two.
PROBLEMS = (
    Problem("int8", "768x768", 1, 1),
    Problem("int8", "768x768", 8, 2),
    Problem("int4-g32", "2048x2048", 1, 2),
    Problem("int4-g32", "1024x1024", 64, 1),
    Problem("f16", "256x256", 8, 2),
    Problem("f16", "1024x1024", 64, 2),
    Problem("int8", "1024x1024", 512, 2),
    Problem("lut4-g32", "512x512", 8, 1),
    Problem("f32", "128x128", 1, 2),
    Problem("int8", "512x512", 64, 1),
)


@dataclass
class Study:
    """One problem's searches, in a folder of their own."""

    build: Path
    folder: Path
    problem: Problem
    searches: list[Report] = field(default_factory=list)  # their kernels; the first was idle
    bundles: dict[str, str] = field(default_factory=dict)  # for each winner, one that holds it

    def run(self, program: str, *words: object) -> Report:
        command = [str(word) for word in (self.build / f"opscope-{program}", *words, "--json")]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        if done.returncode:
            sys.exit(done.stderr.decode())
        report: Report = json.loads(done.stdout)
        return report

    def prepare(self) -> None:
        (self.folder / "objects").mkdir(0o700, parents=True)
        self.run("probe", "--synth", "gaussian", "--shape", self.problem.shape, "-o", "w.bin")

    def call_options(self) -> Sequence[object]:
        return "--batch", self.problem.batch, "--threads", self.problem.threads

    def search(self) -> None:
        cache = self.folder / f"cache{len(self.searches)}"
        cache.mkdir(0o700)
        (cache / "objects").symlink_to(self.folder / "objects")
        bundle = f"{cache.name}.opscope"
        options = ("--format", self.problem.format, "--effort", "quick", *self.call_options())
        places = ("--cache-dir", cache, "-o", bundle, "--bundle-name", "w")
        (kernel,) = self.run("gen", "--tensor", "w.bin", *options, *places)["tensors"][0]["kernels"]
        self.searches.append(kernel)
        self.bundles.setdefault(kernel["kernel"], bundle)

    def time_winners(self) -> dict[str, float]:
        """The least of each one's times, in microseconds, since noise only adds."""
        times: dict[str, list[float]] = {name: [] for name in self.bundles}
        for _ in range(TIMING_ROUNDS):
            for name, bundle in self.bundles.items():
                (tensor,) = self.run("run", bundle, "--bench", *self.call_options())["tensors"]
                times[name].append(tensor["kernels"][0]["microseconds"])
        return {name: min(samples) for name, samples in times.items()}

    def count_failures(self) -> tuple[int, int]:
        """Prints a line, and counts the slow winners and the wrong times."""
        idle_times = self.time_winners()
        idle, *busy = self.searches
        slowdowns = [idle_times[kernel["kernel"]] / idle_times[idle["kernel"]] for kernel in busy]
        ratios = [kernel["microseconds"] / idle_times[kernel["kernel"]] for kernel in busy]
        problem = self.problem
        print(
            f"{problem.format:<9}{problem.shape:>10}{problem.batch:>5}{problem.threads:>9}"
            f"{len(busy):>10}{sum('contended' in kernel for kernel in busy):>11}"
            f"{len(self.bundles):>9}{sum(kernel['kernel'] == 'untuned' for kernel in busy):>9}"
            f"{max(slowdowns):>16.2f}{min(ratios):>12.2f} to {max(ratios):.2f}",
            flush=True,
        )
        return (
            sum(slowdown > MAX_SLOWDOWN for slowdown in slowdowns),
            sum(max(ratio, 1 / ratio) > MAX_TIME_ERROR for ratio in ratios),
        )


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            command = [sys.executable, "-c", "while True: pass"]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def run_studies(studies: Sequence[Study], searches: int, busy: int) -> bool:
    for study in studies:
        study.prepare()
        study.search()
    start = time.monotonic()
    with busy_processes(busy):
        for number in range(searches):
            studies[number % len(studies)].search()
    print(f"{searches} searches beside {busy} busy processes took {time.monotonic() - start:.0f} s")
    print(
        "format        shape    M  threads  searches  contended  winners  untuned"
        "  slowest winner  cached / idle time"
    )
    slow, wrong = map(sum, zip(*(study.count_failures() for study in studies), strict=True))
    print(f"winners over {MAX_SLOWDOWN} times slower than the idle one: {slow} of {searches}")
    print(f"cached times off by over {MAX_TIME_ERROR:g} times: {wrong} of {searches}")
    return slow == wrong == 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--searches", type=int, default=100, help="in all, beside busy processes")
    parser.add_argument("--busy", type=int, default=2, help="how many of those")
    arguments = parser.parse_args()
    if arguments.searches < 1:
        parser.error("--searches must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        studies = [
            Study(arguments.build.resolve(), Path(folder, str(number)), problem)
            for number, problem in enumerate(PROBLEMS[: arguments.searches])
        ]
        return int(not run_studies(studies, arguments.searches, arguments.busy))


if __name__ == "__main__":
    sys.exit(main())
