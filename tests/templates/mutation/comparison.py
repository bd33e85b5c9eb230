"""Tells whether a mutant changes results, without verification's cases, reference or bounds."""

import numpy as np

SEEDS = 2  # of the weights
BIAS, ACCUMULATING, ODD_GAPS, SCATTERED, EVEN_GAPS = (1 << i for i in range(5))  # as in harness.h
ALL_FLAGS = BIAS | ACCUMULATING | ODD_GAPS | SCATTERED
SIZES = (1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65)
CALL_FLAGS = (
    0,
    ALL_FLAGS,
    ODD_GAPS,
    BIAS,
    ACCUMULATING | EVEN_GAPS,
    SCATTERED,
    BIAS | ACCUMULATING,
)
CALLS = [
    {"m": m, "flags": CALL_FLAGS[i % len(CALL_FLAGS)]} for i, m in enumerate((*SIZES, 40, 128, 263))
]
ULP = {"f32": 2.0**-23, "f16": 2.0**-10, "bf16": 2.0**-7}


def tokens_of_each_kind(random, k):
    """The first is Gaussian."""
    normal = random.standard_normal((12, k))
    yield normal[0]
    yield normal[1] * np.where(random.random(k) < 0.02, 100, 1)
    yield np.abs(normal[2]) * random.choice([-1, 1])
    yield np.full(k, random.choice([-3.0, 3.0]))
    yield np.zeros(k)
    yield normal[3] * 2.0 ** random.integers(-24, 8, k)
    for size, values in zip((2.0**-12, 2.0**-20, 1e-25, 1e4, 1e15), normal[4:9], strict=True):
        yield values * size
    halves = random.integers(-254, 254, k) / 2  # half of which int8 must round as ties
    yield np.where(np.arange(k) % 32 == random.integers(32), 127, halves)
    place = np.arange(k) == random.integers(k)
    yield normal[9] * place
    yield normal[10] * (np.arange(k) // 32 % 3 == 0)
    yield np.where(place, random.choice([np.nan, np.inf, -np.inf]), normal[11])
    yield random.integers(-2, 3, k)
    yield np.where(np.arange(k) == k - 1, 1e3, normal[0])


def inputs(k, io_type):
    """Every call's tokens, and which of them are Gaussian."""
    random = np.random.default_rng(1)
    count = sum(call["m"] for call in CALLS)
    tokens, is_gaussian = [], []
    while len(tokens) < count:
        kinds = list(tokens_of_each_kind(random, k))
        tokens += kinds
        is_gaussian += [i == 0 for i in range(len(kinds))]
    x = np.array(tokens[:count], np.float32)
    if io_type == "f16":
        x = np.where(np.isfinite(x), np.clip(x, -65504, 65504), x).astype(np.float16)
    if io_type == "bf16":
        x = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
    return x.astype(np.float32), np.array(is_gaussian[:count])


def added_by_calls(n):
    """The bias and the initial Y that the calls were given."""
    channel = np.arange(n)
    return np.concatenate(
        [
            bool(call["flags"] & BIAS) * (channel % 13 - 6)
            + bool(call["flags"] & ACCUMULATING) * ((3 * np.c_[: call["m"]] + channel) % 11 - 5)
            for call in CALLS
        ]
    )


class Results:
    """What mutation-runner wrote, as arrays with a first axis for the seed."""

    def __init__(self, path, spec):
        n, k = spec.shape
        self.spec = spec
        values = np.fromfile(path, np.float32).astype(np.float64).reshape(SEEDS, -1)
        self.weights = values[:, : n * k].reshape(SEEDS, n, k).transpose(0, 2, 1)
        self.y = values[:, n * k :].reshape(SEEDS, -1, n)
        self.x, self.is_gaussian = inputs(k, spec.io_type)
        self.added = added_by_calls(n)

    @np.errstate(all="ignore")
    def error(self):
        """Against NumPy, on the Gaussian tokens, which it does not quantize."""
        expected = self.x[self.is_gaussian] @ self.weights + self.added[self.is_gaussian]
        fits = (np.abs(expected) < 3e4).all(axis=1, keepdims=True) | (self.spec.io_type != "f16")
        wrong = self.y[:, self.is_gaussian] - expected
        return np.linalg.norm(np.where(fits, wrong, 0)) / np.linalg.norm(expected * fits)

    @np.errstate(all="ignore")
    def compare(self, original):
        """Gives "identical", "reordered" (as two orders of f32 sums differ) or "changed"."""
        differs = (self.y != original.y) & ~(np.isnan(self.y) & np.isnan(original.y))
        # Whether an infinity in X ends as one or as a NaN is not promised.
        has_infinity = np.isinf(self.x).any(axis=1, keepdims=True)
        differs &= ~(has_infinity & ~np.isfinite(self.y) & ~np.isfinite(original.y))
        if not differs.any():
            return "identical", ""
        gap = np.abs(self.y - original.y)
        # A weight may be the small difference of a scaled code and an offset.
        sizes = np.abs(self.weights) + np.abs(self.weights).mean(axis=1, keepdims=True)
        precision = 2.0**-11 if "mma.fp8" in self.spec.kernel else 2.0**-21  # fp8 keeps 13 bits
        of_sums = precision * (np.abs(self.x) @ sizes + 11 * self.added.any(axis=1, keepdims=True))
        # Such a difference takes a few 16-bit outputs to their neighbours, as often up as down.
        of_storing = ULP[self.spec.io_type] * np.abs(original.y)
        of_storing += 2.0**-24 * (self.spec.io_type == "f16")
        is_far = differs & ~(gap <= of_sums + of_storing)
        steps = np.sign(np.abs(self.y) - np.abs(original.y))[differs & ~(gap <= of_sums)]
        is_systematic = len(steps) > differs.size / 500 or steps.sum() ** 2 > 9 * len(steps)
        seed, token, channel = np.argwhere(is_far if is_far.any() else differs)[0]
        example = f"{self.y[seed, token, channel]:.9g} for {original.y[seed, token, channel]:.9g}"
        detail = f"{differs.sum()} of {differs.size} differ, as Y[{token}][{channel}]: {example}"
        return "changed" if is_far.any() or is_systematic else "reordered", detail
