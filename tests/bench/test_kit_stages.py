"""The GPU kit's driver: its stages, its results folder, and what it does with bad input."""

import json
import sys
import time
from pathlib import Path

import pytest
from support.gpus import POSING_AS_GPU, needs_cuda
from support.helpers import BUILD, SOURCE

sys.path.append(str(SOURCE / "bench"))
from kit import cases, race_tasks, results, stages
from kit.__main__ import STAGE_SECONDS, main
from kit.product_tasks import product_tasks
from kit.programs import Runner
from kit.verify_tasks import verify_tasks


def shell_task(name, seconds, script):
    return stages.Task(name, seconds, lambda runner, _: runner.run("sh", "-c", script))


def run_stage(tasks, seconds):
    """Returns what it saved."""
    here = Path.cwd()
    found = results.resume(here, "a card")
    for task in tasks:
        found.tasks.setdefault(task.name, results.Outcome())
    stages.run_stage(tasks, found, Runner(BUILD, here, here, {}, False, time.monotonic() + seconds))
    return json.loads(Path("results.json").read_text())


def test_a_task_that_is_cut_off_stays_listed_and_the_next_stage_resumes():
    tasks = [
        shell_task("race/first", 10, "echo first >>../ran"),
        shell_task("race/slow", 10, "test -e ../fast || { sleep 60 & sleep 60; }"),
        shell_task("race/last", 10, "echo last >>../ran"),
    ]
    assert run_stage(tasks, 9)["pending"] == ["race/slow", "race/last"]  # they do not fit
    saved = run_stage(tasks, 0.2)
    assert (saved["passed"], saved["pending"]) == (False, ["race/slow", "race/last"])
    assert saved["tasks"]["race/slow"]["reason"].startswith("sh was cut off")
    assert saved["tasks"]["race/slow"]["seconds"] < 30

    Path("fast").touch()
    saved = run_stage(tasks, 100)
    assert (saved["passed"], saved["pending"]) == (True, [])
    assert Path("ran").read_text() == "first\nlast\n"


def test_no_failure_stops_a_stage():
    tasks = [
        shell_task("race/wrong", 10, "echo Y is wrong >&2; exit 1"),
        shell_task("race/hung", 0.05, "sleep 60"),
        shell_task("race/no device", 10, "exit 3"),
        stages.Task("race/no program", 10, lambda runner, _: runner.run("/nowhere/program")),
        stages.Task("race/bug", 10, lambda _, details: details["absent"]),
        shell_task("race/fine", 10, "true"),
    ]
    saved = run_stage(tasks, 100)
    statuses = [outcome["status"] for outcome in saved["tasks"].values()]
    assert statuses == ["failed", "failed", "unavailable", "unavailable", "failed", "passed"]
    assert saved["tasks"]["race/wrong"]["reason"] == "sh ended with status 1: Y is wrong"
    assert not saved["passed"]


def test_a_step_that_has_had_its_time_waits_for_the_later_ones(monkeypatch):
    monkeypatch.setitem(stages.STEP_SECONDS, "cuda", 1e-6)
    names = ("cuda/1", "cuda/2", "race/1")
    run_stage([shell_task(name, 10, f"echo {name} >>../ran") for name in names], 100)
    assert Path("ran").read_text().split() == ["cuda/1", "race/1", "cuda/2"]


def test_every_task_fits_a_stage_and_every_search_has_real_time():
    cells = cases.default_cells()
    tasks = verify_tasks(["sm_90a", "sm_90", "sm_89"], False) + product_tasks(False)
    tasks += [race_tasks.race_task(cell, None) for cell in cells]
    assert max(stages.OVERRUN * task.seconds for task in tasks) < STAGE_SECONDS < 8 * 60
    assert {task.name.split("/")[1] for task in tasks[1:7]} == {"sm_90a", "sm_90"}
    assert min(race_tasks.tuning_seconds(cell) / len(cell.batches) for cell in cells) >= 15
    assert {(cell.n, cell.k) for cell in cells} == set(cases.SHAPES)
    assert {cell.case for cell in cells} == set(cases.CASES.values())


@needs_cuda
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--cell", "int4-g128/0x8/1"), "is not CASE/NxK/M,M"),
        (("--cell", "int5/8x8/1"), "there is no case 'int5'"),
        (("--only", "nothing*"), "no task is named like 'nothing*'"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    assert main(["out", "--kit", str(BUILD), "--rehearse", *arguments]) == 2
    assert message in capsys.readouterr().err


@needs_cuda
def test_another_card_s_results_or_damaged_ones_are_not_resumed(capsys):
    results.Results("NVIDIA H200", simulated=False).save(Path())
    assert main([".", "--kit", str(BUILD), "--rehearse"]) == 2
    assert "is from NVIDIA H200, and this is PTX simulator" in capsys.readouterr().err
    Path("results.json").write_text("{}")
    assert main([".", "--kit", str(BUILD), "--rehearse"]) == 2
    assert "does not hold the GPU kit's results" in capsys.readouterr().err


@needs_cuda
def test_the_simulator_is_never_taken_for_a_gpu(monkeypatch, capsys):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(POSING_AS_GPU))
    assert main(["out", "--kit", str(BUILD)]) == 3
    assert "add --rehearse" in capsys.readouterr().err
