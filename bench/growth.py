#!/usr/bin/env python3
"""Checks that ten times the tensor, or the tensors, cost at most 12 times the time and memory.

    bench/growth.py build size                # 4096 x 4096, and ten times its rows or its columns
    bench/growth.py build count               # 200 tensors of a model's shapes, and 2,000
    bench/growth.py build limit               # 10,000 tiny tensors, and 100,000
    bench/growth.py build size --cases cold warm --work DIR

Each line has a case's wall time, CPU time and peak private memory (see memory.py), children
included, and then those of each larger input as multiples. It exits with 1 if any is past 12.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

from memory import Cost, Shapes, llama_shapes, watch, write_checkpoint

FACTOR, MAX_GROWTH = 10, 12
CALIBRATION_ROWS = 32


@dataclass
class Case:
    """A command. The folders `new` and `empty` are removed before it; all else stays."""

    command: str
    needs: str = ""  # the case whose files it uses


GENERATE = "opscope-gen --tensor w.safetensors --json"
WARM = f"{GENERATE} --cache-dir cache"
CONVERT = f"{GENERATE} --cache-dir empty -o new --weights-only"

SHARED_CASES = {
    "warm": Case(f"{WARM} -o new", needs="cold"),
    "up-to-date": Case(f"{WARM} -o bundle", needs="cold"),
    "verify": Case("opscope-run bundle --verify", needs="cold"),
    "weights-only": Case(CONVERT),
    "calibration": Case(f"{CONVERT} --format int8 --calibration x.safetensors"),
}
SIZE_CASES = {
    "cold": Case(f"{WARM} -o bundle"),
    "untuned": Case(f"{GENERATE} --cache-dir empty -o new --time-limit 0"),
    **SHARED_CASES,
    "probe": Case("opscope-probe w.safetensors"),
    "budget": Case(f"{CONVERT} --max-error 0.1"),
    **{
        name: Case(f"{CONVERT} --format {name} --max-error 1")
        for name in ("lowrank-64", "lut4", "lut4-row", "int4-g32+outliers", "sparse24-int8")
    },
}
COUNT_CASES = {
    "cold": Case(f"{WARM} -o bundle --lock lock.json"),
    **SHARED_CASES,
    "gated": Case(
        f"{WARM} -o new --lock lock.json --locked --baseline cold.out --speed-tolerance off",
        needs="cold",
    ),
    "reports": Case(f"{WARM} -o bundle --junit r.xml --markdown r.md --html r.html", needs="cold"),
    "overrides": Case(f"{CONVERT} --overrides overrides.txt"),
    "chosen": Case(f"{CONVERT} --format auto"),
    "shard": Case(f"{GENERATE} --cache-dir empty --shard 2/2"),
}


def matrices(side: int) -> Mapping[str, Shapes]:
    shapes = (side, side), (FACTOR * side, side), (side, FACTOR * side)
    return {f"{rows}x{cols}": {"weight": (rows, cols)} for rows, cols in shapes}


def models(count: int, shapes: Mapping[str, tuple[int, int]]) -> Mapping[str, Shapes]:
    def model(tensors: int) -> Shapes:
        every = (
            (f"model.layers.{layer}.{name}", shape)
            for layer in itertools.count()
            for name, shape in shapes.items()
        )
        return dict(itertools.islice(every, tensors))

    return {str(tensors): model(tensors) for tensors in (count, FACTOR * count)}


def small_layer() -> Shapes:
    """Llama's, with each side a 64th as long, so that the weights do not hide the bookkeeping."""
    return {
        name.removeprefix("model.layers.0."): (rows // 64, cols // 64)
        for name, (rows, cols) in llama_shapes(1).items()
        if ".layers." in name
    }


@dataclass
class Study:
    usual: int
    inputs: Callable[[int], Mapping[str, Shapes]]  # the usual one, and then the larger
    cases: Mapping[str, Case]
    options: str = ""  # of opscope-gen


# Tuning costs the same for any count, and choosing the same for any tensor. Both would hide growth.
BARE = "--time-limit 0 --format int8"
STUDIES = {
    "size": Study(4096, matrices, SIZE_CASES),
    "count": Study(200, lambda count: models(count, small_layer()), COUNT_CASES, BARE),
    "limit": Study(
        10_000,
        lambda count: models(count, {"weight": (16, 32)}),
        COUNT_CASES,
        f"{BARE} --batch 1 --arch portable",
    ),
}


@dataclass
class Workspace:
    """One input, in a folder with all that the cases leave."""

    build: Path
    study: Study
    folder: Path

    def write_inputs(self, shapes: Shapes) -> None:
        if self.folder.exists():
            return
        self.folder.mkdir(parents=True)
        write_checkpoint(self.folder / "w.safetensors", shapes)
        inputs = {name: (CALIBRATION_ROWS, cols) for name, (_, cols) in shapes.items()}
        write_checkpoint(self.folder / "x.safetensors", inputs)
        lines = (f"{name} format=int8\n" for name in shapes)
        (self.folder / "overrides.txt").write_text("".join(lines))

    def run(self, name: str) -> Cost:
        case = self.study.cases[name]
        if case.needs and not (self.folder / f"{case.needs}.out").exists():
            self.run(case.needs)
        self.remove("new", "empty")
        if name == "cold":
            self.remove("cache", "bundle")
            (self.folder / "lock.json").unlink(missing_ok=True)
        program, *words = case.command.split()
        options = self.study.options.split() if program == "opscope-gen" else []
        unfinished = self.folder / "unfinished.out"
        with unfinished.open("wb") as output:
            cost = watch([self.build / program, "-q", *options, *words], output, self.folder)
        unfinished.rename(self.folder / f"{name}.out")
        return cost

    def remove(self, *folders: str) -> None:
        for folder in folders:
            shutil.rmtree(self.folder / folder, ignore_errors=True)


def multiples(usual: Cost, larger: Cost) -> list[float]:
    """A run can end before its memory is first sampled."""
    pairs = zip(astuple(usual), astuple(larger), strict=True)
    return [after / before if before else float("nan") for before, after in pairs]


def try_case(name: str, workspaces: list[Workspace]) -> bool:
    """Prints a line, and says whether all growth is within the limit."""
    usual, *larger = (workspace.run(name) for workspace in workspaces)
    growth = [multiples(usual, cost) for cost in larger]
    is_within = not any(multiple > MAX_GROWTH for line in growth for multiple in line)
    print(
        f"{name:<18}{usual.seconds:8.2f} s{usual.cpu_seconds:8.2f} s{usual.peak / 1e6:6.0f} MB",
        *("".join(f"{multiple:7.1f}x" for multiple in line) for line in growth),
        "" if is_within else " too much",
        flush=True,
    )
    return is_within


def try_study(study: Study, arguments: argparse.Namespace, work: Path) -> bool:
    inputs = study.inputs(arguments.usual or study.usual)
    workspaces = [
        Workspace(arguments.build.resolve(), study, work / arguments.study / name)
        for name in inputs
    ]
    for workspace, shapes in zip(workspaces, inputs.values(), strict=True):
        workspace.write_inputs(shapes)
    usual, *larger = inputs
    print(f"{usual:>47}", *(f"{name:>24}" for name in larger), flush=True)
    outcomes = [try_case(name, workspaces) for name in arguments.cases or study.cases]
    return all(outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="the folder with the programs")
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--cases", nargs="+", default=[], help="only these")
    parser.add_argument("--usual", type=int, help="the smaller input's side, or its count")
    parser.add_argument("--work", type=Path, help="keep inputs and caches here, for the next run")
    arguments = parser.parse_args()
    study = STUDIES[arguments.study]
    if not set(arguments.cases) <= set(study.cases):
        parser.error(f"the cases of {arguments.study} are {', '.join(study.cases)}")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be memory
        try:
            return int(not try_study(study, arguments, arguments.work or Path(folder)))
        except subprocess.CalledProcessError as failure:
            sys.exit(str(failure))


if __name__ == "__main__":
    sys.exit(main())
