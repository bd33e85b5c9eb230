"""The pieces of Markdown that the CPU benchmark's page is made of."""

import textwrap
from collections.abc import Callable, Iterable, Sequence

from results import Comparison, Results

# For one case, M and thread count, over some shapes.
CellFormatter = Callable[[Sequence[Comparison]], str]


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False)


def table(head: Sequence[str], rows: Iterable[Sequence[str]], labels: int) -> str:
    rule = ["---"] * labels + ["--:"] * (len(head) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def code(case: str) -> str:
    return ", ".join(f"`{part}`" for part in case.split(", "))


def marked(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}**"


def by_threads(results: Results, format_cell: CellFormatter) -> str:
    return " / ".join(
        format_cell(comparisons)
        if (comparisons := results.where(threads=threads).comparisons)
        else "-"
        for threads in results.thread_counts
    )
