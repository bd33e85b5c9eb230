#!/usr/bin/env python3
"""Turns the CPU benchmark's results into a page, and a chart.

bench/report.py build/bench-work                # prints the page
bench/report.py build/bench-work --write docs/reference   # benchmark.md and benchmark.svg
"""

import argparse
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from chart import Bar, draw
from results import GGML, LIBRARIES, OURS, Cell, Results, load

MAIN_SHAPE = (4096, 4096)

# Our speed as a multiple of ggml's, at M = 1, at M = 8, and at M = 64 and 512.
TARGETS = {
    "int4": (1.6, 2.1, 2.4),
    "int4, int8-row": (1.6, 2.5, 3.0),
    "int4-g32": (1.5, 2.0, 2.3),
    "lut4-g32": (1.4, 1.6, 1.6),
    "lut4": (2.0, 1.1, 1.0),
    "ternary, int8-b256": (1.6, 2.0, 2.3),
    "int8": (1.4, 1.9, 1.9),
    "sparse24-int8": (2.0, 2.4, 2.8),
    "fp8-e4m3": (1.5, 1.1, 1.0),
    "f16": (1.1, 1.1, 1.0),
}
TARGET_COLUMNS = {1: 0, 8: 1, 64: 2, 512: 2}
ENOUGH_BANDWIDTH = 0.9  # meets any target at M = 1
ENOUGH_IDEAL_GAIN = 0.7  # of low rank

Figure = Callable[[Sequence[Cell]], str]  # of one row, M and thread count, over some shapes


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False)


def table(head: Sequence[str], rows: Iterable[Sequence[str]], labels: int) -> str:
    rule = ["---"] * labels + ["--:"] * (len(head) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def code(row: str) -> str:
    return ", ".join(f"`{part}`" for part in row.split(", "))


def marked(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"


def mean_gain(cells: Sequence[Cell], library: str) -> float | None:
    gains = [gain for cell in cells if (gain := cell.gain(library))]
    return geometric_mean(gains) if gains else None


def against_target(cells: Sequence[Cell]) -> str:
    cells = [cell for cell in cells if cell.gain(GGML)]
    gain = mean_gain(cells, GGML)
    if not gain:
        return "-"
    row, m = cells[0].row, cells[0].m
    target = TARGETS[row][TARGET_COLUMNS[m]] if row in TARGETS and m in TARGET_COLUMNS else 0
    if gain >= target:
        return f"{gain:.2f}"
    if m == 1 and geometric_mean(c.read_share(c.ours) for c in cells) >= ENOUGH_BANDWIDTH:
        return f"{gain:.2f}†"
    return marked(f"{gain:.2f}", False)


def against(library: str) -> Figure:
    def figure(cells: Sequence[Cell]) -> str:
        gain = mean_gain(cells, library)
        return marked(f"{gain:.2f}", gain >= 1) if gain else "-"

    return figure


def against_ideal(cells: Sequence[Cell]) -> str:
    shares = [gain * cell.work_done for cell in cells if (gain := cell.gain(OURS))]
    if not shares:
        return "-"
    share = geometric_mean(shares)
    return marked(f"{share:.0%}", share >= ENOUGH_IDEAL_GAIN)


def by_threads(results: Results, figure: Figure) -> str:
    return " / ".join(
        figure(cells) if (cells := results.where(threads=threads).cells) else "-"
        for threads in results.thread_counts
    )


def rows_of(results: Results) -> list[str]:
    order = list(TARGETS)
    return sorted(results.rows, key=lambda row: order.index(row) if row in order else len(order))


def comparison(results: Results, library: str, figure: Figure) -> str:
    """Each row at the main shape, then over all shapes."""
    batches, lines = results.batches, []
    for row in rows_of(results):
        own = results.where(row=row)
        types = dict.fromkeys(p.type for c in own.cells for p in c.peers if p.library == library)
        if not types:
            continue
        line = [code(row), ", ".join(types)]
        if library == GGML:
            line.append(", ".join(map(str, TARGETS.get(row, ()))))
        for part in own.where(shape=MAIN_SHAPE), own:
            is_new = bool(part.cells) and (part is not own or own.shapes != [MAIN_SHAPE])
            line += [by_threads(part.where(m=m), figure) if is_new else "" for m in batches]
        lines.append(line)
    if not lines:
        return "It was not measured."
    labels = ["Ours", "Against", *(["Targets"] if library == GGML else [])]
    head = [f"M = {m}" for m in batches] + [f"Mean, {m}" for m in batches]
    return table(labels + head, lines, len(labels)) + gaps(results, library)


def gaps(results: Results, library: str) -> str:
    """The types that a library has for a row at some shapes, but not at others."""

    def types(cells: Sequence[Cell]) -> set[str]:
        return {p.type for cell in cells for p in cell.peers if p.library == library}

    lacking = dict.fromkeys(
        f"{kind} at {cell.shape_name}"
        for cell in results.cells
        for kind in sorted(types(results.where(row=cell.row).cells) - types([cell]))
    )
    text = f"""It has no figure for {"; ".join(lacking)}. The means take its other type there, or
        leave the shape out."""
    return f"\n\n{paragraph(text)}" if lacking else ""


def slower_cells(results: Results) -> str:
    lines = []
    for cell in results.cells:
        peer = cell.fastest(*LIBRARIES)
        if peer and (gain := cell.gain_over(peer)) < 1:
            where = [code(cell.row), cell.shape_name, peer.name, str(cell.m), str(cell.threads)]
            shares = [f"{cell.limit_share(side):.0%}" for side in (cell.ours, peer)]
            lines.append([*where, f"{gain:.2f}", *shares])
    count = f"We are slower than a peer in {len(lines)} of {len(results.cells)} cells."
    if not lines:
        return count
    head = ["Ours", "Shape", "Fastest peer", "M", "Threads", "Speed", "Our share", "Its share"]
    limit = "A share is of the side's own limit: the arithmetic peak, or reading cold weights."
    return f"{paragraph(f'{count} {limit}')}\n\n{table(head, lines, 3)}"


def limits_and_errors(results: Results) -> str:
    main, lines = results.where(shape=MAIN_SHAPE), []
    if not main.cells:
        return "The main shape was not measured."
    least, most = main.batches[0], main.batches[-1]
    for row in rows_of(main):
        small, large = main.where(row=row, m=least), main.where(row=row, m=most)
        cell = (large.cells or main.where(row=row).cells)[0]
        peers = [cell.fastest(library) for library in LIBRARIES]
        lines.append([
            code(row),
            by_threads(small, lambda c: f"{1e3 * c[0].ours.median:.3f}"),
            by_threads(small, lambda c: f"{c[0].read_share(c[0].ours):.0%}"),
            by_threads(large, lambda c: f"{c[0].operations / c[0].ours.median / 1e9:.0f}"),
            by_threads(large, lambda c: f"{c[0].peak_share(c[0].ours):.0%}"),
            f"{cell.ours.error:.2g}",
            *(f"{p.error:.2g}{'‡' * (p.weights != cell.ours.weights)}" if p else "" for p in peers),
        ])  # fmt: skip
    head = ["Ours", f"M = {least}, ms", "Of bandwidth", f"M = {most}, GOP/s", "Of peak"]
    rates = "; ".join(
        " / ".join(
            f"{main.where(threads=t).limit_rate(name) / 1e9:.0f}" for t in main.thread_counts
        )
        + f" {name}"
        for name in main.limit_names
    )
    text = f"""At 4096 x 4096 the limits were {rates}. GOP/s counts the dense product, and the share
        of the peak only the multiplies that a sparse or low-rank format needs. Errors are relative,
        of the output against the original weights; ‡ marks one on another row's weights."""
    return f"{paragraph(text)}\n\n{table([*head, 'Our error', *LIBRARIES], lines, 1)}"


def page(results: Results) -> str:
    cells = results.cells
    shapes = dict.fromkeys(cell.shape_name for cell in cells)
    versions = sorted({f"{p.library} {p.version}" for c in cells for p in c.peers if p.version})
    cpus, efforts = sorted({c.cpu for c in cells}), sorted({c.effort for c in cells})
    introduction = f"""Written by `make bench`; [the method](performance.md#method) says how.
        Measured on {" and ".join(cpus)}, tuned with {" and ".join(efforts)} effort, beside
        {", ".join(versions)}."""
    legend = f"""Each figure is our speed as a multiple of the peer's, for threads =
        {" / ".join(map(str, results.thread_counts))}: first at N x K = 4096 x 4096, then as
        a geometric mean over {", ".join(shapes)}. Of two types of a peer, the faster counts.
        **Bold** misses its target, which is 1 unless given."""
    targets = f"""The targets are for M = 1, for M = 8, and for M = 64 and 512. † meets its target
        by reading at {ENOUGH_BANDWIDTH:.0%} of the bandwidth or more."""
    ideal = f"""Its gain over our dense kernel, as a share of the ideal NK / (r (N + K)). The target
        is {ENOUGH_IDEAL_GAIN:.0%}."""
    parts = [
        "# CPU benchmark", paragraph(introduction),
        "![Our speed and each peer's, by format and batch](benchmark.svg)", paragraph(legend),
        "## Against ggml", paragraph(targets), comparison(results, GGML, against_target),
    ]  # fmt: skip
    for library in "ik_llama.cpp", "ONNX Runtime", "oneDNN":
        parts += [f"## Against {library}", comparison(results, library, against(library))]
    parts += ["## Low rank", paragraph(ideal), comparison(results, OURS, against_ideal)]
    parts += ["## Where a peer is faster", slower_cells(results)]
    parts += ["## Limits and errors", limits_and_errors(results)]
    return "\n\n".join(parts) + "\n"


def chart(results: Results) -> str:
    shape = MAIN_SHAPE if MAIN_SHAPE in results.shapes else results.shapes[0]
    at_shape = results.where(shape=shape)
    shown = at_shape.where(threads=min(cell.threads for cell in at_shape.cells)).cells
    bars = [
        Bar(f"M = {cell.m}", row, side.library, cell.operations / side.median / 1e9)
        for row in TARGETS
        for cell in shown
        if cell.row == row
        for side in [cell.ours, *map(cell.fastest, LIBRARIES)]
        if side
    ]
    threads = "one thread" if shown[0].threads == 1 else f"{shown[0].threads} threads"
    title = f"GOP/s at {shown[0].shape_name}, on {threads} of {shown[0].cpu}. Longer is faster."
    return draw(title, [f"M = {m}" for m in at_shape.batches], [OURS, *LIBRARIES], bars)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, help="the benchmark's work folder")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="where the files go")
    arguments = parser.parse_args()
    try:
        results = load(arguments.work / "results")
        text = page(results)
        if arguments.write:
            (arguments.write / "benchmark.svg").write_text(chart(results), encoding="utf-8")
            (arguments.write / "benchmark.md").write_text(text, encoding="utf-8")
        else:
            print(text, end="")
    except (OSError, ValueError) as error:
        print(f"report.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
