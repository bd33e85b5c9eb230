"""The third step: tunes each cell, and has it raced in another process, which a peer may crash."""

import json
import signal
from collections import Counter
from functools import partial

from .cases import CUBLAS, MAX_SMALL_BATCH, OURS, Cell
from .product_tasks import generate, require_no_rejections
from .programs import Runner, last_words, module
from .results import Json, KitError, Results
from .stages import Task

# A search at normal effort stops by itself, so these are bounds that it should rarely meet.
SMALL_SEARCH_SECONDS, LARGE_SEARCH_SECONDS = 15, 25
WEIGHTS_PER_SECOND = 2e7  # to write, quantize, pack and decode
RACE_SECONDS = 40
MAX_TIMEOUTS, TIMED_OUT = 2, "it ran out of time"


def tuning_seconds(cell: Cell) -> int:
    searches = sum(
        SMALL_SEARCH_SECONDS if batch <= MAX_SMALL_BATCH else LARGE_SEARCH_SECONDS
        for batch in cell.batches
    )
    return round(searches + cell.n * cell.k / WEIGHTS_PER_SECOND)


def slow_peers(results: Results) -> set[str]:
    """One that autotunes for minutes would otherwise take the time of every later cell."""
    timeouts = Counter(
        name
        for cell in results.races()
        for name in {
            time["implementation"] for time in cell["times"] if time.get("failure") == TIMED_OUT
        }
    )
    return {name for name, count in timeouts.items() if count >= MAX_TIMEOUTS} - {OURS}


def failed(name: str, batches: set[int], reason: str) -> list[Json]:
    return [
        {"implementation": name, "batch": batch, "failure": reason} for batch in sorted(batches)
    ]


def race(cell: Cell, implementations: list[str], runner: Runner, details: Json) -> None:
    """If the race's process dies, the running implementation fails, and the rest start again."""
    times, records = details["times"], runner.work / "records.jsonl"
    simulator = ("--simulator", runner.program("run")) if runner.is_rehearsal else ()

    def missing(name: str) -> set[int]:
        return set(cell.batches) - {
            time["batch"] for time in times if time["implementation"] == name
        }

    while implementations := [name for name in implementations if missing(name)]:
        records.write_text("")
        try:
            done = runner.attempt(*module("race"), str(cell), records, *implementations, *simulator)
        finally:
            for record in map(json.loads, records.read_text().splitlines()):
                if "implementation" in record:
                    times.append(record)
                else:
                    details.setdefault("machine", record)
        if culprit := next(filter(missing, implementations), None):
            crash = f"its process ended with status {done.returncode}: {last_words(done)}"
            reason = TIMED_OUT if done.returncode == -signal.SIGALRM else crash
            times += failed(culprit, missing(culprit), reason)


def tune_and_race(cell: Cell, results: Results, runner: Runner, details: Json) -> None:
    options = ("--target", "cuda", *cell.case.options, "--batch", cell.batch_list)
    report = generate(runner, cell.n, cell.k, *options, "--time-limit", tuning_seconds(cell))
    details |= {"cell": str(cell), "report": report, "times": []}
    implementations = [OURS, CUBLAS, *cell.case.peers]
    for name in slow_peers(results).intersection(implementations):
        details["times"] += failed(name, set(cell.batches), "it ran out of time in earlier cells")
    race(cell, implementations, runner, details)
    for time in details["times"]:
        if time["implementation"] == OURS and "failure" in time:
            raise KitError(f"at M = {time['batch']}: {time['failure']}")
    require_no_rejections(report)


def race_task(cell: Cell, results: Results) -> Task:
    seconds = tuning_seconds(cell) + RACE_SECONDS
    return Task(f"race/{cell}", seconds, partial(tune_and_race, cell, results))
