"""Runs one stage: the next tasks that fit its time, with the results saved after each."""

import hashlib
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .programs import Runner
from .results import Json, KitError, Outcome, OutOfTimeError, Results, UnavailableError

# Once a step's tasks have taken this long, the rest of them wait until after the later steps.
STEP_SECONDS = {"cuda": 180, "vulkan": 80, "product": 220}
OVERRUN = 2  # a task fails once it has taken this many times its own seconds


@dataclass(frozen=True)
class Task:
    name: str  # begins with its step and a slash
    seconds: float  # expected
    perform: Callable[[Runner, Json], None]  # fills in the details as it goes, and raises to fail


def step_of(name: str) -> str:
    return name.partition("/")[0]


def is_over_budget(task: Task, results: Results) -> bool:
    step = step_of(task.name)
    spent = sum(one.seconds for name, one in results.tasks.items() if step_of(name) == step)
    return spent >= STEP_SECONDS.get(step, math.inf)


def build_of(program: Path) -> str:
    return hashlib.sha256(program.read_bytes()).hexdigest()[:12]


def perform(task: Task, stage: Runner) -> Outcome:
    start = time.monotonic()
    deadline = min(stage.deadline, start + OVERRUN * task.seconds)
    outcome = Outcome("passed", "", build=build_of(stage.program("gen")))
    try:
        with tempfile.TemporaryDirectory(dir=stage.work) as work:
            task.perform(replace(stage, work=Path(work), deadline=deadline), outcome.details)
    except OutOfTimeError as error:
        outcome.status = "pending" if deadline == stage.deadline else "failed"
        outcome.reason = f"{error} after {time.monotonic() - start:.0f} s"
    except UnavailableError as error:
        outcome.status, outcome.reason = "unavailable", str(error)
    except Exception as error:  # even a fault of the kit's own must cost only its task
        outcome.status = "failed"
        outcome.reason = str(error) if isinstance(error, KitError) else repr(error)
    outcome.seconds = time.monotonic() - start
    return outcome


def run_stage(tasks: Sequence[Task], results: Results, stage: Runner) -> None:
    waiting = [task for task in tasks if results.tasks[task.name].status == "pending"]
    is_first = True
    while waiting:
        task = min(waiting, key=lambda task: is_over_budget(task, results))
        if task.seconds > stage.seconds_left() and not is_first:
            return
        waiting.remove(task)
        is_first = False
        outcome = results.tasks[task.name] = perform(task, stage)
        results.save(stage.results)
        line = f"{outcome.status:12}{outcome.seconds:4.0f} s  {task.name}  {outcome.reason}"
        print(line.rstrip(), flush=True)
