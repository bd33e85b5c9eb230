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
from results import GGML, LIBRARIES, OURS, Comparison, Results, load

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
ENOUGH_IDEAL_SPEEDUP = 0.7  # of low rank

CellFormatter = Callable[
    [Sequence[Comparison]], str
]  # for one case, M and thread count, over some shapes


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False)


def table(head: Sequence[str], rows: Iterable[Sequence[str]], labels: int) -> str:
    rule = ["---"] * labels + ["--:"] * (len(head) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def code(case: str) -> str:
    return ", ".join(f"`{part}`" for part in case.split(", "))


def marked(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"


def mean_speedup(comparisons: Sequence[Comparison], library: str) -> float | None:
    speedups = [speedup for comparison in comparisons if (speedup := comparison.speedup(library))]
    return geometric_mean(speedups) if speedups else None


def against_target(comparisons: Sequence[Comparison]) -> str:
    comparisons = [comparison for comparison in comparisons if comparison.speedup(GGML)]
    speedup = mean_speedup(comparisons, GGML)
    if not speedup:
        return "-"
    case, m = comparisons[0].case, comparisons[0].m
    target = TARGETS[case][TARGET_COLUMNS[m]] if case in TARGETS and m in TARGET_COLUMNS else 0
    if speedup >= target:
        return f"{speedup:.2f}"
    if (
        m == 1
        and geometric_mean(c.bandwidth_fraction(c.ours) for c in comparisons) >= ENOUGH_BANDWIDTH
    ):
        return f"{speedup:.2f}†"
    return marked(f"{speedup:.2f}", False)


def against(library: str) -> CellFormatter:
    def format_cell(comparisons: Sequence[Comparison]) -> str:
        speedup = mean_speedup(comparisons, library)
        return marked(f"{speedup:.2f}", speedup >= 1) if speedup else "-"

    return format_cell


def against_ideal(comparisons: Sequence[Comparison]) -> str:
    fractions = [
        speedup * comparison.work_fraction
        for comparison in comparisons
        if (speedup := comparison.speedup(OURS))
    ]
    if not fractions:
        return "-"
    fraction = geometric_mean(fractions)
    return marked(f"{fraction:.0%}", fraction >= ENOUGH_IDEAL_SPEEDUP)


def by_threads(results: Results, format_cell: CellFormatter) -> str:
    return " / ".join(
        format_cell(comparisons)
        if (comparisons := results.where(threads=threads).comparisons)
        else "-"
        for threads in results.thread_counts
    )


def cases_of(results: Results) -> list[str]:
    order = list(TARGETS)
    return sorted(
        results.cases, key=lambda case: order.index(case) if case in order else len(order)
    )


def comparison_table(results: Results, library: str, format_cell: CellFormatter) -> str:
    """Each case at the main shape, then over all shapes."""
    batches, lines = results.batches, []
    for case in cases_of(results):
        of_case = results.where(case=case)
        types = dict.fromkeys(
            p.type for c in of_case.comparisons for p in c.peers if p.library == library
        )
        if not types:
            continue
        line = [code(case), ", ".join(types)]
        if library == GGML:
            line.append(", ".join(map(str, TARGETS.get(case, ()))))
        for part in of_case.where(shape=MAIN_SHAPE), of_case:
            is_new = bool(part.comparisons) and (
                part is not of_case or of_case.shapes != [MAIN_SHAPE]
            )
            line += [by_threads(part.where(m=m), format_cell) if is_new else "" for m in batches]
        lines.append(line)
    if not lines:
        return "It was not measured."
    labels = ["Ours", "Against", *(["Targets"] if library == GGML else [])]
    head = [f"M = {m}" for m in batches] + [f"Mean, {m}" for m in batches]
    return table(labels + head, lines, len(labels)) + gaps(results, library)


def gaps(results: Results, library: str) -> str:
    """The types that a library has for a case at some shapes, but not at others."""

    def types(comparisons: Sequence[Comparison]) -> set[str]:
        return {
            p.type for comparison in comparisons for p in comparison.peers if p.library == library
        }

    lacking = dict.fromkeys(
        f"{kind} at {comparison.shape_name}"
        for comparison in results.comparisons
        for kind in sorted(
            types(results.where(case=comparison.case).comparisons) - types([comparison])
        )
    )
    text = f"""It has no figure for {"; ".join(lacking)}. The means take its other type there, or
        leave the shape out."""
    return f"\n\n{paragraph(text)}" if lacking else ""


def slower_comparisons(results: Results) -> str:
    lines = []
    for comparison in results.comparisons:
        peer = comparison.fastest(*LIBRARIES)
        if peer and (speedup := comparison.speedup_over(peer)) < 1:
            where = [
                code(comparison.case),
                comparison.shape_name,
                peer.name,
                str(comparison.m),
                str(comparison.threads),
            ]
            fractions = [
                f"{comparison.limit_fraction(implementation):.0%}"
                for implementation in (comparison.ours, peer)
            ]
            lines.append([*where, f"{speedup:.2f}", *fractions])
    count = f"We are slower than a peer in {len(lines)} of {len(results.comparisons)} cells."
    if not lines:
        return count
    head = ["Ours", "Shape", "Fastest peer", "M", "Threads", "Speed", "Our share", "Its share"]
    limit = "A share is of the side's own limit: the arithmetic peak, or reading cold weights."
    return f"{paragraph(f'{count} {limit}')}\n\n{table(head, lines, 3)}"


def limits_and_errors(results: Results) -> str:
    main, lines = results.where(shape=MAIN_SHAPE), []
    if not main.comparisons:
        return "The main shape was not measured."
    min_m, max_m = main.batches[0], main.batches[-1]
    for case in cases_of(main):
        small, large = main.where(case=case, m=min_m), main.where(case=case, m=max_m)
        comparison = (large.comparisons or main.where(case=case).comparisons)[0]
        ours, peers = comparison.ours, [comparison.fastest(library) for library in LIBRARIES]
        lines.append([
            code(case),
            by_threads(small, lambda c: f"{1e3 * c[0].ours.median:.3f}"),
            by_threads(small, lambda c: f"{c[0].bandwidth_fraction(c[0].ours):.0%}"),
            by_threads(large, lambda c: f"{c[0].operations / c[0].ours.median / 1e9:.0f}"),
            by_threads(large, lambda c: f"{c[0].peak_fraction(c[0].ours):.0%}"),
            f"{ours.error:.2g}",
            *(f"{p.error:.2g}{'‡' * (p.weights != ours.weights)}" if p else "" for p in peers),
        ])  # fmt: skip
    head = ["Ours", f"M = {min_m}, ms", "Of bandwidth", f"M = {max_m}, GOP/s", "Of peak"]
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
    comparisons = results.comparisons
    shapes = dict.fromkeys(comparison.shape_name for comparison in comparisons)
    versions = sorted(
        {f"{p.library} {p.version}" for c in comparisons for p in c.peers if p.version}
    )
    cpus, efforts = sorted({c.cpu for c in comparisons}), sorted({c.effort for c in comparisons})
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
        is {ENOUGH_IDEAL_SPEEDUP:.0%}."""
    parts = [
        "# CPU benchmark", paragraph(introduction),
        "![Our speed and each peer's, by format and batch](benchmark.svg)", paragraph(legend),
        "## Against ggml", paragraph(targets), comparison_table(results, GGML, against_target),
    ]  # fmt: skip
    for library in "ik_llama.cpp", "ONNX Runtime", "oneDNN":
        parts += [f"## Against {library}", comparison_table(results, library, against(library))]
    parts += ["## Low rank", paragraph(ideal), comparison_table(results, OURS, against_ideal)]
    parts += ["## Where a peer is faster", slower_comparisons(results)]
    parts += ["## Limits and errors", limits_and_errors(results)]
    return "\n\n".join(parts) + "\n"


def chart(results: Results) -> str:
    shape = MAIN_SHAPE if MAIN_SHAPE in results.shapes else results.shapes[0]
    at_shape = results.where(shape=shape)
    shown = at_shape.where(
        threads=min(comparison.threads for comparison in at_shape.comparisons)
    ).comparisons
    bars = [
        Bar(
            f"M = {comparison.m}",
            case,
            implementation.library,
            comparison.operations / implementation.median / 1e9,
        )
        for case in TARGETS
        for comparison in shown
        if comparison.case == case
        for implementation in [comparison.ours, *map(comparison.fastest, LIBRARIES)]
        if implementation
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
