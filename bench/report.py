#!/usr/bin/env python3
"""Turns the CPU benchmark's results into a page, and a chart.

bench/report.py build/bench-work                # prints the page
bench/report.py build/bench-work --write docs/reference   # this CPU's part of benchmark.md
"""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from cells import CellFormatter, by_threads, code, marked, paragraph, table
from chart import Bar, draw
from llama.pages import with_part
from results import BUILTIN, GGML, LIBRARIES, OTHER, OURS, Comparison, Implementation, Results, load
from targets import (
    ENOUGH_BANDWIDTH,
    MAIN_SHAPE,
    SMALL_SHAPES,
    formats_section,
    has_avx512,
    limits_section,
    rival_section,
)

PREFACE = """# CPU benchmark

Written by `make bench`, with a part for each CPU; [the method](performance.md#method) says how.
**Bold** misses its target.
"""

# Without AVX-512, our speed as a multiple of ggml's, at M = 1, at M = 8, and at M = 64 and 512.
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
ENOUGH_SPEEDUP = 0.95  # over a peer of like precision
LIKE_ERROR = 2  # such a peer has at most this many times our error
F32_ERROR = 1e-5  # below which errors differ only by the order of the sums
ENOUGH_IDEAL_SPEEDUP = 0.7  # of low rank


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


def cases_of(results: Results) -> list[str]:
    order = list(TARGETS)
    return sorted(
        results.cases, key=lambda case: order.index(case) if case in order else len(order)
    )


def comparison_table(results: Results, library: str, format_cell: CellFormatter) -> str:
    """Each case at the main shape, then over all shapes."""
    batches, lines = results.batches, []
    has_means = results.shapes != [MAIN_SHAPE]
    for case in cases_of(results):
        of_case = results.where(case=case)
        types = dict.fromkeys(
            p.type for c in of_case.comparisons for p in c.peers if p.library == library
        )
        if not types:
            continue
        line = [code(case), ", ".join(types)]
        if format_cell is against_target:
            line.append(", ".join(map(str, TARGETS.get(case, ()))))
        for part in [of_case.where(shape=MAIN_SHAPE), of_case][: 1 + has_means]:
            is_new = bool(part.comparisons) and (
                part is not of_case or of_case.shapes != [MAIN_SHAPE]
            )
            line += [by_threads(part.where(m=m), format_cell) if is_new else "" for m in batches]
        lines.append(line)
    if not lines:
        return ""
    labels = ["Ours", "Against", *(["Targets"] if format_cell is against_target else [])]
    head = [f"M = {m}" for m in batches] + [f"Mean, {m}" for m in batches if has_means]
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


def has_like_precision(comparison: Comparison, peer: Implementation) -> bool:
    if peer.name == "oneDNN s8":
        return comparison.case.endswith("int8-row")
    allowed = max(LIKE_ERROR * comparison.ours.error, F32_ERROR)
    return peer.library in LIBRARIES and peer.error <= allowed


def slower_comparisons(results: Results) -> str:
    lines, misses = [], 0
    for comparison in results.comparisons:
        like = [peer for peer in comparison.peers if has_like_precision(comparison, peer)]
        peer = min(like, key=comparison.speedup_over, default=None)
        if peer and (speedup := comparison.speedup_over(peer)) < 1:
            misses += speedup < ENOUGH_SPEEDUP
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
            lines.append([*where, marked(f"{speedup:.2f}", speedup >= ENOUGH_SPEEDUP), *fractions])
    count = f"""A peer of like precision has at most {LIKE_ERROR} times our error; oneDNN's s8,
        which has one scale for each token, counts only against `int8-row`. We are slower than such
        a peer in {len(lines)} of {len(results.comparisons)} cells, and under the target of
        {ENOUGH_SPEEDUP} in {misses}."""
    if not lines:
        return paragraph(count)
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


def chart_name(results: Results) -> str:
    return (
        "-".join(["benchmark", *re.findall("[a-z0-9]+", results.comparisons[0].cpu.lower())])
        + ".svg"
    )


def peers_sections(results: Results) -> list[str]:
    comparisons = results.comparisons
    if not comparisons:
        return []
    large = results.matching(lambda c: c.shape not in SMALL_SHAPES and c.m in TARGET_COLUMNS)
    shapes = dict.fromkeys(comparison.shape_name for comparison in large.comparisons)
    versions = sorted(
        {f"{p.library} {p.version}" for c in comparisons for p in c.peers if p.version}
    )
    efforts = " and ".join(sorted({comparison.effort for comparison in comparisons}))
    introduction = f"""Tuned with {efforts} effort, and measured beside {", ".join(versions)}. Cells
        are for threads = {" / ".join(map(str, results.thread_counts))}."""
    where = f""": first at N x K = 4096 x 4096, then as a geometric mean over {", ".join(shapes)}"""
    where = " at 4096 x 4096" if large.shapes == [MAIN_SHAPE] else where
    legend = f"""Against a peer, each figure is our speed as a multiple of the peer's{where}. Of a
        peer's types, the fastest counts, whatever its precision. A figure under 1 is bold, unless
        another target is given."""
    targets = f"""The targets are for M = 1, for M = 8, and for M = 64 and 512. † meets its target
        by reading at {ENOUGH_BANDWIDTH:.0%} of the bandwidth or more."""
    ideal = f"""Its gain over our dense kernel, as a share of the ideal NK / (r (N + K)). The target
        is {ENOUGH_IDEAL_SPEEDUP:.0%}."""
    parts = [
        paragraph(introduction),
        f"![Our speed and each peer's, by format and batch]({chart_name(results)})",
        paragraph(legend),
    ]
    for library in GGML, "ik_llama.cpp", "ONNX Runtime", "oneDNN":
        has_targets = library == GGML and not has_avx512(comparisons[0])
        if text := comparison_table(
            large, library, against_target if has_targets else against(library)
        ):
            parts += [f"### Against {library}", *[paragraph(targets)] * has_targets, text]
    if text := comparison_table(large, OURS, against_ideal):
        parts += ["### Low rank", paragraph(ideal), text]
    parts += ["### Where a peer is faster", slower_comparisons(results), *limits_section(results)]
    return [*parts, "### Limits and errors", limits_and_errors(results)]


def cpu_part(results: Results) -> str:
    builtin = results.of_study("builtin")
    contended = sum(comparison.was_contended for comparison in results.comparisons)
    caution = f"""**{contended} of {len(results.comparisons)} cells were timed while threads waited
        for cores, and may be far off.**"""
    parts = [
        f"## {results.comparisons[0].cpu}",
        *[paragraph(caution)] * bool(contended),
        *peers_sections(results.of_study("peers")),
        *formats_section(results.of_study("formats")),
        *rival_section(builtin, BUILTIN),
        *rival_section(builtin, OTHER),
    ]
    return "\n\n".join(parts) + "\n"


def chart(results: Results) -> str:
    results = (
        results.matching(lambda comparison: comparison.m in TARGET_COLUMNS)
        if set(results.batches) & set(TARGET_COLUMNS)
        else results
    )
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
        for case in cases_of(at_shape)
        if not case.startswith("lowrank")  # which would dwarf the others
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
        text, peers = cpu_part(results), results.of_study("peers")
        if arguments.write:
            page = arguments.write / "benchmark.md"
            old_page = page.read_text(encoding="utf-8") if page.exists() else ""
            if peers.comparisons:
                (arguments.write / chart_name(peers)).write_text(chart(peers), encoding="utf-8")
            page.write_text(f"{PREFACE}\n{with_part(old_page, text)}", encoding="utf-8")
        else:
            print(text, end="")
    except (OSError, ValueError) as error:
        print(f"report.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
