"""Runs the next stage of the GPU kit. Run it again, on this machine or another with the same card,
until nothing is pending."""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from . import results as results_file
from .cases import default_cells, parse_cell
from .product_tasks import product_tasks
from .programs import UNAVAILABLE, Runner
from .race_tasks import race_task
from .results import Json, KitError, Outcome, Results, Status, UnavailableError, is_simulator
from .stages import Task, build_of, run_stage
from .verify_tasks import verify_tasks

STAGE_SECONDS = 460
BAD_INPUT = 2
EXIT_STATUSES: dict[Status, int] = {
    "pending": os.EX_TEMPFAIL,
    "failed": 1,
    "unavailable": UNAVAILABLE,
}
EPILOG = """The exit status is 75 while tasks are pending. Then it is 0 if all passed, 1 if any
failed, and 3 if any needs a program or a device that is missing. Bad input gives 2."""


def seconds(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-kit", description=__doc__, epilog=EPILOG)
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the folder of results, new or to resume")
    add("--kit", type=Path, required=True, help=argparse.SUPPRESS)
    add("--seconds", type=seconds, default=STAGE_SECONDS, help="for this stage (%(default)s)")
    add("--only", action="append", default=[], metavar="GLOB", help="only tasks named like this")
    add("--cell", action="append", default=[], metavar="CASE/NxK/M,M", help="only race this")
    add("--again", action="store_true", help="forget the chosen tasks' results first")
    add("--list", action="store_true", help="print the chosen tasks, and run none")
    add("--rehearse", action="store_true", help="run small problems on the simulator")
    return parser.parse_args(argv)


def rehearsal_variables(kit: Path, work: Path) -> dict[str, str]:
    """The simulator poses as a GPU, whose times must never reach the user's cache."""
    folders = filter(None, (str(kit / "ptxsim-as-gpu"), os.environ.get("LD_LIBRARY_PATH")))
    return {
        "LD_LIBRARY_PATH": ":".join(folders),
        "PTXSIM_DEVICES": os.environ.get("PTXSIM_DEVICES", "sm_90"),
        "OPSCOPE_CACHE_DIR": str(work / "cache"),
    }


def find_gpu(stage: Runner) -> Json:
    devices: list[Json] = stage.report("gen", "--target", "cuda", "--device", "list")["devices"]
    if (
        not devices
        or not devices[0]["architectures"]
        or is_simulator(devices[0]["name"]) != stage.is_rehearsal
    ):
        raise UnavailableError("CUDA finds no usable GPU; to use the simulator, add --rehearse")
    return devices[0]


def choose_tasks(options: argparse.Namespace, gpu: Json, results: Results) -> list[Task]:
    """Every task of the plan is listed in the results, chosen or not, so that none can vanish."""
    cells = default_cells()
    if options.rehearse:
        cells = list(dict.fromkeys(cell.shrunk() for cell in cells))
    plan = verify_tasks(gpu["architectures"], options.rehearse) + product_tasks(options.rehearse)
    plan += [race_task(cell, results) for cell in cells]
    asked = [race_task(cell, results) for cell in dict.fromkeys(map(parse_cell, options.cell))]
    for glob in options.only:
        if not any(fnmatchcase(task.name, glob) for task in plan):
            raise KitError(f"no task is named like '{glob}'; --list prints them")
    for task in plan + asked:
        results.tasks.setdefault(task.name, Outcome())
    globs = options.only or ([] if asked else ["*"])
    return [task for task in plan if any(fnmatchcase(task.name, glob) for glob in globs)] + asked


def summarize(tasks: Sequence[Task], results: Results) -> int:
    counts = [f"{len(results.named(status))} {status}" for status in ("passed", *EXIT_STATUSES)]
    print(f"{results.label}: {', '.join(counts)}.")
    chosen = {results.tasks[task.name].status for task in tasks}
    if "pending" in chosen:
        print(f"Pending: {' '.join(results.named('pending'))}\nRun it again for the next stage.")
    return next((code for status, code in EXIT_STATUSES.items() if status in chosen), 0)


def run(options: argparse.Namespace, work: Path) -> int:
    kit, folder = options.kit.resolve(), options.results.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    variables = rehearsal_variables(kit, work) if options.rehearse else {}
    stage = Runner(
        kit, folder, work, variables, options.rehearse, time.monotonic() + options.seconds
    )
    # The cache's keys do not cover the programs' own code, which a fix may have changed.
    cache = kit / f"cache-{build_of(stage.program('gen'))}"
    variables.setdefault("OPSCOPE_CACHE_DIR", str(cache))
    gpu = find_gpu(stage)
    results = results_file.resume(folder, gpu["name"])
    tasks = choose_tasks(options, gpu, results)
    if options.list:
        for task in tasks:
            print(f"{results.tasks[task.name].status:12}{task.name}")
        return 0
    if options.again:
        results.tasks |= {task.name: Outcome() for task in tasks}
    results.save(folder)
    print(results.label, flush=True)
    run_stage(tasks, results, stage)
    return summarize(tasks, results)


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    try:
        with tempfile.TemporaryDirectory(prefix="opscope-gpu-kit-") as work:
            return run(options, Path(work))
    except (KitError, OSError) as error:
        print(f"gpu-kit: {error}", file=sys.stderr)
        return UNAVAILABLE if isinstance(error, UnavailableError) else BAD_INPUT


if __name__ == "__main__":
    # Unwinding ends the program that is running, which would otherwise keep the GPU.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
