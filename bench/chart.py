"""A row of bar charts as SVG, small enough to keep in the docs."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

# Apart for any colour vision.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#999999")
LEFT, TOP, PANEL, LONGEST_BAR, BAR, GAP = 130, 76, 190, 155, 9, 10


class Bar(NamedTuple):
    panel: str
    group: str
    series: str
    value: float


def text(x: float, y: float, words: str, size: int = 12, anchor: str = "start") -> str:
    where = f'x="{x:.0f}" y="{y:.0f}" font-size="{size}" text-anchor="{anchor}"'
    return f"<text {where}>{escape(words)}</text>"


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<path d="M{x:.0f} {y:.0f}h{width:.1f}v{height}h-{width:.1f}z" fill="{colour}"/>'


def document(width: int, height: int, parts: Sequence[str]) -> str:
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([head, box(0, 0, width, height, "#fff"), *parts, "</svg>\n"])


def draw(title: str, panels: Sequence[str], series: Sequence[str], bars: Sequence[Bar]) -> str:
    """Each panel has its own scale, from zero. Bars of a group are stacked in the order given."""
    colours = dict(zip(series, COLOURS, strict=False))
    parts = [text(10, 20, title, 14)]
    for i, name in enumerate(series):
        parts += [
            box(LEFT + 120 * i, 32, 12, 12, colours[name]),
            text(LEFT + 120 * i + 17, 42, name),
        ]
    parts += [text(LEFT + PANEL * i, TOP - 8, panel, 13) for i, panel in enumerate(panels)]
    top = TOP
    for group in dict.fromkeys(bar.group for bar in bars):
        in_group = [bar for bar in bars if bar.group == group]
        slots = list(dict.fromkeys(bar.series for bar in in_group))
        parts.append(text(LEFT - 8, top + BAR * len(slots) / 2 + 4, group, anchor="end"))
        for bar in in_group:
            x, y = LEFT + PANEL * panels.index(bar.panel), top + BAR * slots.index(bar.series)
            length = LONGEST_BAR * bar.value / max(b.value for b in bars if b.panel == bar.panel)
            parts.append(box(x, y, length, BAR - 1, colours[bar.series]))
            parts.append(text(x + length + 3, y + BAR - 1, f"{bar.value:.0f}", 9))
        top += BAR * len(slots) + GAP
    return document(LEFT + PANEL * max(len(panels), 4), top, parts)
