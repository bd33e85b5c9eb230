"""Random inputs, and the check of a product."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .results import KitError

Matrix = NDArray[np.float32]


def gaussian(rows: int, cols: int, seed: int = 0) -> Matrix:
    return np.random.default_rng(seed).standard_normal((rows, cols), np.float32)


def write_weights(path: Path, n: int, k: int) -> None:
    """As a .bin file, with the size of trained weights."""
    weights = gaussian(n, k, seed=1)
    weights *= 0.02
    with path.open("wb") as file:
        file.write(struct.pack("<II", n, k))
        weights.tofile(file)


def check_product(y: Matrix, wanted: Matrix, tolerance: float) -> float:
    """Returns the largest relative error of any token. A NaN never passes."""
    if y.shape != wanted.shape:
        raise KitError(f"its output has shape {y.shape}, not {wanted.shape}")
    error = float(np.max(np.linalg.norm(y - wanted, axis=1) / np.linalg.norm(wanted, axis=1)))
    if not error <= tolerance:
        raise KitError(f"its output is wrong: the error is {error:.3g}, past {tolerance:g}")
    return error
