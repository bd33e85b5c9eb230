"""Computes the sums that a manifest keeps of a tensor's source; pipeline/sketch.h defines them."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from opscope import Operation
from opscope._manifest import SKETCH_SIZE

ROW_SEED, COLUMN_SEED = 1, 2
BLOCK_ELEMENTS = 1 << 20
# The order of f64 sums moves them by about 1e-16 times the root of the number of rows.
SAME_SOURCE_DISTANCE = 1e-12


def factors(seed: int, count: int, device: torch.device) -> torch.Tensor:
    word = np.uint64
    bits = word(seed) + np.arange(1, count + 1, dtype=word) * word(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> word(30)) * word(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> word(27)) * word(0x94D049BB133111EB)
    bits ^= bits >> word(31)
    sizes = 0.5 + (bits >> word(12)) * 2.0**-52
    return torch.from_numpy(np.where(bits & word(1), -sizes, sizes)).to(device)


def sketch(matrix: torch.Tensor) -> list[float]:
    rows, cols = matrix.shape
    step = max(1, BLOCK_ELEMENTS // cols)
    blocks = zip(
        factors(ROW_SEED, rows, matrix.device).split(step), matrix.split(step), strict=True
    )
    columns = sum(row_factors @ block.float().double() for row_factors, block in blocks)
    terms = columns * factors(COLUMN_SEED, cols, matrix.device)
    return [float(terms[lane::SKETCH_SIZE].sum()) for lane in range(SKETCH_SIZE)]


def source_distance(sums: Sequence[float], operation: Operation) -> float:
    """Estimates the relative distance to the operation's source, or to the nearest rounding of it.

    Infinite if the manifest has no sketch.
    """
    distances = (
        math.dist(sums, recorded) / max(math.hypot(*recorded), math.ulp(0))
        for recorded in operation._manifest_entry.sketches
    )
    return min(distances, default=math.inf)
