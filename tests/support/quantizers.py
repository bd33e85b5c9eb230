"""Quantizers as other tools write them, sharing nothing with the product.

Each takes weights and a way to apply scales, and returns the dequantized weights.
"""

import ml_dtypes
import numpy as np


def multiply(levels, span, steps):
    return levels.astype(np.float32) * (span / np.float32(steps))


def divide(levels, span, steps):
    return levels.astype(np.float32) / (np.float32(steps) / span)


def in_f64(levels, span, steps):
    return (levels.astype(np.float64) * span.astype(np.float64) / steps).astype(np.float32)


def peaks(weights):
    return np.maximum(abs(weights).max(-1, keepdims=True), np.float32(1e-12))


def grouped(quantizer, size):
    return lambda w, apply: quantizer(w.reshape(len(w), -1, size), apply).reshape(w.shape)


def prune(weights):
    fours = weights.reshape(-1, 4).copy()
    np.put_along_axis(fours, np.argsort(abs(fours), 1)[:, :2], 0, 1)
    return fours.reshape(weights.shape)


def symmetric(steps, lowest, highest):
    def quantize(weights, apply):
        span = peaks(weights)
        return apply(np.clip(np.round(weights / span * steps), lowest, highest), span, steps)

    return quantize


def with_zero_points(weights, apply):
    low = np.minimum(weights.min(-1, keepdims=True), 0)
    span = np.maximum(weights.max(-1, keepdims=True), 0) - low
    zero = np.round(-low / span * 15)
    return apply(np.clip(np.round(weights / span * 15) + zero, 0, 15) - zero, span, 15)


def with_minimum(weights, _apply):
    low = weights.min(-1, keepdims=True)
    scale = (weights.max(-1, keepdims=True) - low) / np.float32(15)
    return np.round((weights - low) / scale) * scale + low


def ternary(axis):
    def quantize(weights, apply):
        mean = abs(weights).mean(axis, keepdims=True)
        return apply(np.clip(np.round(weights / mean), -1, 1), mean, 1)

    return quantize


def fp8(dtype, axis=-1):
    def quantize(weights, apply):
        largest = float(ml_dtypes.finfo(dtype).max)
        span = abs(weights).max(axis, keepdims=True)
        return apply(
            np.clip(weights / span * largest, -largest, largest).astype(dtype), span, largest
        )

    return quantize


def fp8_blocks(weights, apply):
    blocks = weights.reshape(len(weights) // 128, 128, -1, 128)
    return fp8(ml_dtypes.float8_e4m3fn, (1, 3))(blocks, apply).reshape(weights.shape)


def microscaled(dtype):
    def quantize(weights, apply):
        largest = float(ml_dtypes.finfo(dtype).max)
        scale = np.exp2(np.floor(np.log2(peaks(weights))) - np.floor(np.log2(largest)))
        levels = np.clip(weights / scale, -largest, largest).astype(dtype)
        return apply(levels, scale.astype(np.float32), 1)

    return grouped(quantize, 32)


def nearest(table, values):
    return np.searchsorted((table[1:] + table[:-1]) / 2, values)


def kmeans(count):
    def quantize(weights, _apply):
        centres = np.quantile(weights, (np.arange(count) + 0.5) / count)
        for _ in range(10):
            labels = nearest(centres, weights.ravel())
            sizes = np.bincount(labels, minlength=count)
            means = np.bincount(labels, weights.ravel(), count) / np.maximum(sizes, 1)
            centres = np.where(sizes > 0, means, centres)
        return centres.astype(np.float32)[nearest(centres, weights)]

    return quantize


def by_row(quantizer):
    return lambda weights, apply: np.stack([quantizer(row, apply) for row in weights])


def shared_table(weights, apply):
    """A table that is denser near zero, scaled by each group's peak, in the manner of NF4."""
    table = (np.sinh(np.linspace(-2, 2, 16)) / np.sinh(2)).astype(np.float32)
    span = peaks(weights)
    return apply(table[nearest(table, weights / span)], span, 1)


def pruned(quantizer):
    return lambda weights, apply: quantizer(prune(weights), apply)
