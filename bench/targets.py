"""The page's sections on the machine's limits and on our other kernels, with their targets."""

from collections.abc import Sequence
from statistics import geometric_mean

from cells import CellFormatter, by_threads, code, marked, paragraph, table
from results import BUILTIN, LIBRARIES, MAX_COLD_BATCH, OTHER, Comparison, Results

MAIN_SHAPE = (4096, 4096)
ENCODER_SHAPES = ((384, 384), (1536, 384), (384, 1536))
SMALL_SHAPES = (*ENCODER_SHAPES, (4096, 64))

# Shares of the int8 peak with AVX-512, at M = 64 and 512.
PEAK_TARGETS = {
    **dict.fromkeys(["int8", "int4"], 0.85),
    "int8, int8-row": 0.93,
    **dict.fromkeys(["int4-g32", "int8-g32", "lut4-g32", "mx-e2m1"], 0.76),
    **dict.fromkeys(["q4_k, int8-b256", "q6_k, int8-b256"], 0.72),
    "sparse24-int8": 1.1,
    "ternary, int8-b256": 1.05,
    **dict.fromkeys(["bf16", "fp8-e4m3", "mx-e4m3", "lut4"], 0.45),
    "sparse24-bf16": 0.5,
}
ENCODER_SHARE = 0.9  # of those targets
ENOUGH_BANDWIDTH = 0.9  # at M = 1
MAX_SMALL_BATCH_TIME, MAX_FORMAT_TIME = 1.25, 1.5  # over the limit's
MAX_BUILTIN_TIME = 1.05  # over the tuned kernels'


def has_avx512(comparison: Comparison) -> bool:
    return any("AVX-512" in limit.name for limit in comparison.limits.values())


def peak_target(comparison: Comparison) -> float:
    share = {MAIN_SHAPE: 1, **dict.fromkeys(ENCODER_SHAPES, ENCODER_SHARE)}.get(comparison.shape, 0)
    return share * PEAK_TARGETS.get(comparison.case, 0) if has_avx512(comparison) else 0


def against_limit(comparisons: Sequence[Comparison]) -> str:
    (comparison,) = comparisons
    if comparison.m == 1:
        share = comparison.bandwidth_fraction(comparison.ours)
        return marked(f"{share:.0%}", share >= ENOUGH_BANDWIDTH)
    if comparison.m <= MAX_COLD_BATCH:
        time = comparison.time_over_limit
        return marked(f"{time:.2f}", time <= MAX_SMALL_BATCH_TIME)
    share = comparison.int8_peak_fraction
    return marked(f"{share:.0%}", share >= peak_target(comparison))


def against_fastest_peer(comparisons: Sequence[Comparison]) -> str:
    peer = comparisons[0].fastest(*LIBRARIES)
    return f"{comparisons[0].speedup_over(peer):.2f}" if peer else "-"


def cells(results: Results, batches: Sequence[int], format_cell: CellFormatter) -> list[str]:
    return [by_threads(results.where(m=m), format_cell) for m in batches]


def rows_of(results: Results) -> list[tuple[list[str], Results]]:
    """A row for each case at each shape, with its two labels."""
    return [
        ([code(case), row.comparisons[0].shape_name], row)
        for case in sorted(results.cases)
        for shape in results.shapes
        if (row := results.where(case=case, shape=shape)).comparisons
    ]


def limits_section(results: Results) -> list[str]:
    text = f"""At M = 1, our share of the read bandwidth, with a target of {ENOUGH_BANDWIDTH:.0%}.
        From M = 2 to {MAX_COLD_BATCH}, our time over the larger of the memory time and the
        arithmetic time, which should be at most {MAX_SMALL_BATCH_TIME}. Above that, our share of
        the int8 peak, counting the dense product, with the target that the row gives. The last
        column is our speed as a multiple of the fastest peer's, of any precision."""
    parts = []
    for shapes in [MAIN_SHAPE], SMALL_SHAPES:
        shown = Results(
            [c for c in results.comparisons if c.shape in shapes], results.thread_counts
        )
        if not shown.comparisons:
            continue
        lines = [
            [
                *labels,
                *cells(row, shown.batches, against_limit),
                f"{target:.0%}" if (target := peak_target(row.comparisons[0])) else "",
                *cells(row, shown.batches[-1:], against_fastest_peer),
            ]
            for labels, row in rows_of(shown)
        ]
        head = ["Ours", "Shape", *(f"M = {m}" for m in shown.batches), "Target"]
        parts.append(table([*head, f"Over peers, {shown.batches[-1]}"], lines, 2))
    return ["### Against the machine's limits", paragraph(text), *parts] if parts else []


def setting(results: Results) -> str:
    efforts = " and ".join(sorted({comparison.effort for comparison in results.comparisons}))
    return f"Threads = {' / '.join(map(str, results.thread_counts))}; tuned with {efforts} effort."


def formats_section(results: Results) -> list[str]:
    def format_cell(comparisons: Sequence[Comparison]) -> str:
        time = comparisons[0].time_over_limit
        return marked(f"{time:.2f}", time <= MAX_FORMAT_TIME)

    if not results.comparisons:
        return []
    misses = sum(comparison.time_over_limit > MAX_FORMAT_TIME for comparison in results.comparisons)
    text = f"""Our time over the larger of the memory time and the arithmetic time, on shapes that
        the kernels were not developed on. {misses} of {len(results.comparisons)} cells are over the
        limit of {MAX_FORMAT_TIME}. {setting(results)}"""
    lines = [
        [*labels, *cells(row, results.batches, format_cell)] for labels, row in rows_of(results)
    ]
    head = ["Ours", "Shape", *(f"M = {m}" for m in results.batches)]
    return ["### Every format", paragraph(text), table(head, lines, 2)]


def rival_section(results: Results, library: str) -> list[str]:
    """The built-in kernels' time over the tuned ones', or another generator's."""

    def mean(comparisons: Sequence[Comparison]) -> float:
        return geometric_mean(comparison.speedup(library) or 0 for comparison in comparisons)

    def format_mean(comparisons: Sequence[Comparison]) -> str:
        time = mean(comparisons)
        return marked(f"{time:.2f}", time <= MAX_BUILTIN_TIME if library == BUILTIN else time >= 1)

    results = results.matching(lambda comparison: bool(comparison.speedup(library)))
    if not results.comparisons:
        return []
    if library == BUILTIN:
        title = "The built-in library"
        text = f"""The built-in kernels' time over that of tuned ones, on shapes that their tiles
            were not chosen on. The geometric mean should be at most {MAX_BUILTIN_TIME}."""
    else:
        versions = {p.version for c in results.comparisons for p in c.peers if p.library == OTHER}
        title = f"Against {' and '.join(sorted(versions))}"
        text = "Its tuned kernels' time over that of ours. The geometric mean should be at least 1."

    def line(row: Results, format_cell: CellFormatter) -> list[str]:
        return [*cells(row, results.batches, format_cell), by_threads(row, format_cell)]

    lines = [[*labels, *line(row, lambda c: f"{mean(c):.2f}")] for labels, row in rows_of(results)]
    lines.append(["Mean", f"{len(results.shapes)} shapes", *line(results, format_mean)])
    head = ["Ours", "Shape", *(f"M = {m}" for m in results.batches), "Mean"]
    return [f"### {title}", paragraph(f"{text} {setting(results)}"), table(head, lines, 2)]
