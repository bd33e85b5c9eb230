"""A card's part of the page of results."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .cases import (
    CUBLAS,
    MAX_SMALL_BATCH,
    MIN_LARGE_BATCH,
    OURS,
    SHAPES,
    TARGET_SHAPE,
    Cell,
    parse_cell,
)
from .results import Json, KitError, Results


@dataclass(frozen=True)
class Row:
    cell: Cell
    batch: int
    search: Json
    weight_bytes: int
    microseconds: dict[str, float]  # by implementation


def rows_of(race: Json) -> Iterator[Row]:
    for search in race["report"]["searches"]:
        timed = {
            time["implementation"]: time
            for time in race["times"]
            if time["batch"] == search["batch"] and "microseconds" in time
        }
        if OURS in timed:
            microseconds = {name: time["microseconds"] for name, time in timed.items()}
            cell = parse_cell(race["cell"])
            yield Row(cell, search["batch"], search, timed[OURS]["weight_bytes"], microseconds)


def against_target(share: float, target: float, of: str) -> list[str]:
    return [f"{share:.1%} of {of}", f"{target:.0%}", "yes" if share >= target else "**no**"]


def small_batch_figures(row: Row, bandwidth: float) -> list[str]:
    rate = row.weight_bytes / row.microseconds[OURS] * 1e6
    target = row.cell.case.bandwidth_target
    if target and (row.cell.n, row.cell.k) == TARGET_SHAPE:
        return [f"{rate / 1e12:.2f}", *against_target(rate / bandwidth, target, "bandwidth")]
    return [f"{rate / 1e12:.2f}", f"{rate / bandwidth:.1%} of bandwidth", "", ""]


def large_batch_figures(row: Row) -> list[str]:
    ours = row.microseconds[OURS]
    rate = f"{2 * row.batch * row.cell.n * row.cell.k / ours / 1e6:.0f}"
    if not row.cell.case.speed_target or row.batch < MIN_LARGE_BATCH:
        return [rate, "", "", ""]
    target, peer = row.cell.case.speed_target
    if peer not in row.microseconds:
        return [rate, f"`{peer}` did not run", f"{target:.0%}", "unknown"]
    return [rate, *against_target(row.microseconds[peer] / ours, target, f"`{peer}`")]


def line(row: Row, figures: list[str]) -> list[str]:
    cell, times = row.cell, row.microseconds
    layer = f" ({SHAPES[cell.n, cell.k]})" if (cell.n, cell.k) in SHAPES else ""
    peers = ", ".join(f"`{name}` {times[name]:.1f}" for name in cell.case.peers if name in times)
    return [
        f"`{cell.case.name}`",
        f"{cell.n} x {cell.k}{layer}",
        str(row.batch),
        f"{times[OURS]:.1f}",
        *figures,
        f"{times[CUBLAS]:.1f}" if CUBLAS in times else "",
        peers,
        f"`{row.search['kernel']}`",
        str(len(row.search["candidates"])),
    ]


def table(title: str, rate: str, lines: Sequence[Sequence[str]]) -> str:
    heading = ("Case", "N x K", "M", "Ours, µs", rate, "Result", "Target", "Met", f"{CUBLAS}, µs")
    rows = [(*heading, "Other peers, µs", "Kernel", "Trials"), *lines]
    first, *others = (f"| {' | '.join(row)} |\n" for row in rows)
    rule = "|---|---|--:|--:|--:|---|--:|---|--:|---|---|--:|\n"
    return f"### {title}\n\n{first}{rule}{''.join(others)}\n" if lines else ""


def gaps(results: Results) -> Iterable[str]:
    for status in ("failed", "unavailable", "pending"):
        if names := results.named(status):
            yield f"- Tasks, {status}: {', '.join(f'`{name}`' for name in names)}.\n"
    times = [time for race in results.races() for time in race["times"] if "failure" in time]
    for name, reason in dict.fromkeys((time["implementation"], time["failure"]) for time in times):
        yield f"- `{name}` has no time in some cells: {reason}\n"


def render(results: Results) -> str:
    rows = [row for race in results.races() for row in rows_of(race)]
    if not rows:
        raise KitError("no race has finished, so there is nothing to publish")
    machines = [race["machine"] for race in results.races() if "machine" in race]
    read, copy = (
        statistics.median(machine[name] for machine in machines)
        for name in ("read_bandwidth", "copy_bandwidth")
    )
    bandwidth = max(read, copy)
    small = [
        line(row, small_batch_figures(row, bandwidth))
        for row in rows
        if row.batch <= MAX_SMALL_BATCH
    ]
    large = [line(row, large_batch_figures(row)) for row in rows if row.batch > MAX_SMALL_BATCH]
    builds = sorted({outcome.build for outcome in results.tasks.values()} - {""})
    missing = "".join(gaps(results))
    return (
        f"## {results.card}\n\n"
        f"Measured with PyTorch {machines[0]['torch']}, and builds {', '.join(builds)} of "
        f"opscope-gen. The card reads {read / 1e12:.2f} TB/s in a sum, and moves "
        f"{copy / 1e12:.2f} TB/s in a copy. The larger is the bandwidth below.\n\n"
        + table(f"M up to {MAX_SMALL_BATCH}", "TB/s", small)
        + table("Larger M", "TFLOP/s", large)
        + (f"### What is missing\n\n{missing}" if missing else "Every task of the kit passed.\n")
    )
