"""Tells whether a mutant changes results, with none of verification's cases, oracle or bounds."""

import numpy as np

SEEDS = 2  # of the weights
BIAS, ACCUMULATING, ODD_GAPS, SCATTERED, EVEN_GAPS = (1 << i for i in range(5))  # as in harness.h
EVERY_EXTRA = BIAS | ACCUMULATING | ODD_GAPS | SCATTERED
SIZES = (1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65)
EXTRAS = (0, EVERY_EXTRA, ODD_GAPS, BIAS, ACCUMULATING | EVEN_GAPS, SCATTERED, BIAS | ACCUMULATING)
CALLS = [{"m": m, "extras": EXTRAS[i % len(EXTRAS)]} for i, m in enumerate((*SIZES, 40, 128, 263))]
LAST_PLACE = {"f32": 2.0**-23, "f16": 2.0**-10, "bf16": 2.0**-7}


def rows_of_each_kind(random, cols):
    """The first is Gaussian."""
    normal = random.standard_normal((12, cols))
    yield normal[0]
    yield normal[1] * np.where(random.random(cols) < 0.02, 100, 1)
    yield np.abs(normal[2]) * random.choice([-1, 1])
    yield np.full(cols, random.choice([-3.0, 3.0]))
    yield np.zeros(cols)
    yield normal[3] * 2.0 ** random.integers(-24, 8, cols)
    for size, values in zip((2.0**-12, 2.0**-20, 1e-25, 1e4, 1e15), normal[4:9], strict=True):
        yield values * size
    halves = random.integers(-254, 254, cols) / 2  # half of which int8 must round as ties
    yield np.where(np.arange(cols) % 32 == random.integers(32), 127, halves)
    place = np.arange(cols) == random.integers(cols)
    yield normal[9] * place
    yield normal[10] * (np.arange(cols) // 32 % 3 == 0)
    yield np.where(place, random.choice([np.nan, np.inf, -np.inf]), normal[11])
    yield random.integers(-2, 3, cols)
    yield np.where(np.arange(cols) == cols - 1, 1e3, normal[0])


def inputs(cols, io_type):
    """Every call's rows, and which of them are Gaussian."""
    random = np.random.default_rng(1)
    count = sum(call["m"] for call in CALLS)
    rows, is_gaussian = [], []
    while len(rows) < count:
        kinds = list(rows_of_each_kind(random, cols))
        rows += kinds
        is_gaussian += [i == 0 for i in range(len(kinds))]
    x = np.array(rows[:count], np.float32)
    if io_type == "f16":
        x = np.where(np.isfinite(x), np.clip(x, -65504, 65504), x).astype(np.float16)
    if io_type == "bf16":
        x = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
    return x.astype(np.float32), np.array(is_gaussian[:count])


def added_by_calls(outputs):
    """The bias and the first Y that the calls were given."""
    col = np.arange(outputs)
    return np.concatenate(
        [
            bool(call["extras"] & BIAS) * (col % 13 - 6)
            + bool(call["extras"] & ACCUMULATING) * ((3 * np.c_[: call["m"]] + col) % 11 - 5)
            for call in CALLS
        ]
    )


class Results:
    """What mutation-runner wrote, as arrays with a first axis for the seed."""

    def __init__(self, path, subject):
        rows, cols = subject.shape
        self.subject = subject
        values = np.fromfile(path, np.float32).astype(np.float64).reshape(SEEDS, -1)
        self.weights = values[:, : rows * cols].reshape(SEEDS, rows, cols).transpose(0, 2, 1)
        self.y = values[:, rows * cols :].reshape(SEEDS, -1, rows)
        self.x, self.is_gaussian = inputs(cols, subject.io_type)
        self.added = added_by_calls(rows)

    @np.errstate(all="ignore")
    def error(self):
        """Against NumPy, on Gaussian rows of X that it does not round."""
        wanted = self.x[self.is_gaussian] @ self.weights + self.added[self.is_gaussian]
        fits = (np.abs(wanted) < 3e4).all(axis=1, keepdims=True) | (self.subject.io_type != "f16")
        wrong = self.y[:, self.is_gaussian] - wanted
        return np.linalg.norm(np.where(fits, wrong, 0)) / np.linalg.norm(wanted * fits)

    @np.errstate(all="ignore")
    def compare(self, original):
        """Gives "identical", "reordered" (as two orders of f32 sums differ) or "changed"."""
        differs = (self.y != original.y) & ~(np.isnan(self.y) & np.isnan(original.y))
        # Whether an infinity in X ends as one or as a NaN is not promised.
        is_spoilt = np.isinf(self.x).any(axis=1, keepdims=True)
        differs &= ~(is_spoilt & ~np.isfinite(self.y) & ~np.isfinite(original.y))
        if not differs.any():
            return "identical", ""
        gap = np.abs(self.y - original.y)
        # A weight may be the small difference of a scaled code and an offset.
        sizes = np.abs(self.weights) + np.abs(self.weights).mean(axis=1, keepdims=True)
        of_sums = 2.0**-21 * (np.abs(self.x) @ sizes + 11 * self.added.any(axis=1, keepdims=True))
        # Such a difference takes a few 16-bit outputs to their neighbours, as often up as down.
        of_storing = LAST_PLACE[self.subject.io_type] * np.abs(original.y)
        of_storing += 2.0**-24 * (self.subject.io_type == "f16")
        is_far = differs & ~(gap <= of_sums + of_storing)
        steps = np.sign(np.abs(self.y) - np.abs(original.y))[differs & ~(gap <= of_sums)]
        is_systematic = len(steps) > differs.size / 500 or steps.sum() ** 2 > 9 * len(steps)
        seed, row, col = np.argwhere(is_far if is_far.any() else differs)[0]
        example = f"{self.y[seed, row, col]:.9g} for {original.y[seed, row, col]:.9g}"
        detail = f"{differs.sum()} of {differs.size} differ, as Y[{row}][{col}]: {example}"
        return "changed" if is_far.any() or is_systematic else "reordered", detail
