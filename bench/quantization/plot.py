"""Plots KL divergence against size as SVG, with a panel for each model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from chart import COLOURS, box, document, text

LEFT, TOP, WIDTH, HEIGHT, GAP = 60, 70, 260, 300, 50
BITS = (3, 6)
TICKS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)


class Point(NamedTuple):
    panel: str
    series: str
    bits: float
    divergence: float
    label: str  # points without one are joined by a line


def position(panel: int, bits: float, divergence: float) -> tuple[float, float]:
    across = (bits - BITS[0]) / (BITS[1] - BITS[0])
    up = math.log(divergence / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LEFT + panel * (WIDTH + GAP) + across * WIDTH, TOP + (1 - up) * HEIGHT


def axes(panel: int, title: str) -> list[str]:
    left, bottom = position(panel, BITS[0], TICKS[0])
    parts = [
        text(left, TOP - 10, title, 13),
        text(left + WIDTH / 2, bottom + 34, "bits a weight", anchor="middle"),
    ]
    for tick in TICKS:
        y = position(panel, BITS[0], tick)[1]
        parts += [box(left, y, WIDTH, 1, "#ddd"), text(left - 5, y + 4, f"{tick:g}", 11, "end")]
    for bits in range(BITS[0], BITS[1] + 1):
        x = position(panel, bits, 1)[0]
        parts += [box(x, TOP, 1, HEIGHT, "#ddd"), text(x, bottom + 16, str(bits), 11, "middle")]
    return parts


def marks(panel: int, points: list[Point], colour: str) -> list[str]:
    places = {point: position(panel, point.bits, point.divergence) for point in sorted(points)}
    line = " ".join(f"{x:.0f},{y:.0f}" for point, (x, y) in places.items() if not point.label)
    parts = [f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>']
    for point, (x, y) in places.items():
        parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="{colour}"/>')
        parts += [text(x + 6, y + 3, point.label, 9)] * bool(point.label)
    return parts


def draw(series: Sequence[str], points: Sequence[Point]) -> str:
    points = [p for p in points if BITS[0] <= p.bits <= BITS[1] and p.divergence <= TICKS[-1]]
    panels = list(dict.fromkeys(point.panel for point in points))
    parts = [text(10, 18, "KL divergence from f32; lower is better", 14)]
    for i, (name, colour) in enumerate(zip(series, COLOURS, strict=False)):
        parts += [box(LEFT + 180 * i, 28, 12, 12, colour), text(LEFT + 180 * i + 17, 38, name)]
    for number, panel in enumerate(panels):
        parts += axes(number, panel)
        for name, colour in zip(series, COLOURS, strict=False):
            parts += marks(number, [p for p in points if p[:2] == (panel, name)], colour)
    return document(LEFT + max(len(panels), 3) * (WIDTH + GAP), TOP + HEIGHT + 45, parts)
