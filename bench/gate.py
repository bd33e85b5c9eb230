#!/usr/bin/env python3
"""Tests --baseline: unchanged runs must pass, and a planted 25% slowdown must fail.

    bench/gate.py build                       # the folder with opscope-gen and opscope-probe
    bench/gate.py build --shapes 4096x4096 --cold 5

The slowdown is planted in two ways: in the baseline's times, and by a delay in the templates, which
is adjusted until it measures right. The runs are then repeated beside a busy process. It exits with
1 if any run ended otherwise than it should.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Report = dict[str, Any]
Word = str | Path

SLOWDOWN = 1.25
CLOSE_ENOUGH = 0.03
MAX_ADJUSTMENTS = 5
GEMM_TEMPLATE = Path(__file__).resolve().parent.parent / "templates/c/gemm.c"
IN_EACH_TASK = "        const u64 n_tile = (u64)task % (u64)n_tiles;\n"
# In proportion to a task's work, so that no tile escapes it.
DELAY = """
        const double rate = launch->m == 1 ? {0} : launch->m <= 8 ? {1} : {2};
        u64 chain = n_tile;
        for (i64 left = (i64)(rate * (double)(tokens * shape.k * NR)); left; left--) {{
            chain = chain * chain + 1;
            __asm__ volatile("" : "+r"(chain));
        }}
"""
# The default batches that each rate serves. A slice cannot tell the last two apart.
SERVED = ((1,), (8,), (64, 512))
FIRST_RATES = (0.015, 0.004, 0.003)


def delayed_templates(folder: Path, rates: Sequence[float]) -> Path:
    """`rates` are turns of a loop for each multiply-add."""
    before, after = GEMM_TEMPLATE.read_text().split(IN_EACH_TASK)
    folder.mkdir(exist_ok=True)
    (folder / GEMM_TEMPLATE.name).write_text(before + IN_EACH_TASK + DELAY.format(*rates) + after)
    return folder


def speeds(report: Report) -> list[Report]:
    return [
        comparison
        for comparison in report["baseline"]["comparisons"]
        if comparison["measure"] == "speed"
    ]


def slowdowns(report: Report) -> Mapping[int, float]:
    compared = (speed for speed in speeds(report) if speed["baseline"] and speed["now"])
    return {speed["batch"]: speed["baseline"] / speed["now"] for speed in compared}


@dataclass
class Workspace:
    """A tensor, with its cache and its baseline, in a folder of their own."""

    build: Path
    folder: Path

    def run(self, program: str, *words: Word) -> subprocess.CompletedProcess[bytes]:
        command = [self.build / program, *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=False)

    def generate(self, *options: Word, cache: str = "cache") -> Report:
        done = self.run(
            "opscope-gen", "--tensor", "w.bin", "--cache-dir", cache, "--json", *options
        )
        report: Report = json.loads(done.stdout)
        if done.returncode != int(not report.get("baseline", {"passed": True})["passed"]):
            sys.exit(done.stderr.decode())
        return report

    def gate(self, *options: Word, cache: str = "cache") -> Report:
        return self.generate("--baseline", "baseline.json", *options, cache=cache)

    def write_baselines(self, shape: str) -> None:
        done = self.run("opscope-probe", "--synth", "gaussian", "--shape", shape, "-o", "w.bin")
        if done.returncode:
            sys.exit(done.stderr.decode())
        report = self.generate()
        (self.folder / "baseline.json").write_text(json.dumps(report))
        for kernel in report["tensors"][0]["kernels"]:
            kernel["microseconds"] /= SLOWDOWN
        (self.folder / "edited.json").write_text(json.dumps(report))

    def plant_delay(self) -> Sequence[Word]:
        """Gives the options that use it. The last winners compete again, however short the time."""
        options = ("--template-dir", self.folder / "delayed", "--time-limit", "0")
        rates: tuple[float, ...] = FIRST_RATES
        misses = {}
        for _ in range(MAX_ADJUSTMENTS):
            delayed_templates(self.folder / "delayed", rates)
            measured = slowdowns(self.gate(*options, "--speed-tolerance", "0.99"))
            factors = [statistics.mean(measured[batch] for batch in batches) for batches in SERVED]
            misses[rates] = max(abs(factor - SLOWDOWN) for factor in factors)
            if misses[rates] <= CLOSE_ENOUGH:
                break
            rates = tuple(
                rate * ((SLOWDOWN - 1) / max(factor - 1, 0.1)) ** 0.8  # damped, against noise
                for rate, factor in zip(rates, factors, strict=True)
            )
        delayed_templates(self.folder / "delayed", min(misses, key=misses.__getitem__))
        return options


def print_outcomes(label: str, reports: Sequence[Report], should_pass: bool) -> bool:
    """Prints a line, and says whether every run ended as it should."""
    if not reports:
        return True
    as_expected = sum(run["baseline"]["passed"] == should_pass for run in reports)
    word = "passed" if should_pass else "failed"
    kernels = [speed["outcome"] == word for run in reports for speed in speeds(run)]
    measured = [slowdowns(run) for run in reports]
    ranges = "  ".join(
        f"M={m} {min(run[m] for run in measured):.2f}-{max(run[m] for run in measured):.2f}"
        for m in measured[0]
    )
    print(
        f"  {label:<22}{as_expected:>2} of {len(reports):>2} runs and {sum(kernels):>2} of "
        f"{len(kernels):>2} kernels {word}; time x {ranges}",
        flush=True,
    )
    return as_expected == len(reports)


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def try_gate(
    workspace: Workspace, delay: Sequence[Word], prefix: str, runs: int, planted: int
) -> bool:
    unchanged = [workspace.gate() for _ in range(runs)]
    outcomes = [print_outcomes(prefix + "unchanged", unchanged, should_pass=True)]
    edited = [workspace.generate("--baseline", "edited.json") for _ in range(planted)]
    outcomes.append(print_outcomes(prefix + "edited report", edited, should_pass=False))
    delayed = [workspace.gate(*delay) for _ in range(planted)]
    outcomes.append(print_outcomes(prefix + "slow templates", delayed, should_pass=False))
    return all(outcomes)


def try_shape(shape: str, arguments: argparse.Namespace) -> bool:
    print(shape, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(arguments.build.resolve(), Path(folder))
        workspace.write_baselines(shape)
        delay = workspace.plant_delay()
        outcomes = [try_gate(workspace, delay, "", arguments.runs, arguments.planted)]
        with busy_process():
            outcomes.append(try_gate(workspace, delay, "busy, ", arguments.busy, arguments.planted))
        cold = [workspace.gate(cache=f"cold{run}") for run in range(arguments.cold)]
        return print_outcomes("cold cache", cold, should_pass=True) and all(outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--shapes", nargs="+", default=["128x128", "2048x2048"])
    parser.add_argument("--runs", type=int, default=20, help="unchanged, with a warm cache")
    parser.add_argument("--busy", type=int, default=5, help="the same, beside a busy process")
    parser.add_argument("--cold", type=int, default=0, help="unchanged, each tuning again")
    parser.add_argument("--planted", type=int, default=1, help="with each kind of slowdown")
    arguments = parser.parse_args()
    outcomes = [try_shape(shape, arguments) for shape in arguments.shapes]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
