"""Trains a small network to read noisy seven-segment digits, which it draws itself.

Writes what network.c needs into the current folder; see docs/guides/linking.md. Needs only NumPy.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Labels = NDArray[np.uint8]
Layers = list[tuple[Floats, Floats]]  # the weights, N x K, and the bias

SIDE = 16
WIDTHS = (SIDE * SIDE, 128, 64, 10)
# The rows and columns of each segment, clockwise from the top, and then the middle one's.
SEGMENTS = (
    np.s_[2:4, 4:12],
    np.s_[2:8, 10:12],
    np.s_[8:14, 10:12],
    np.s_[12:14, 4:12],
    np.s_[8:14, 4:6],
    np.s_[2:8, 4:6],
    np.s_[7:9, 4:12],
)
LIT = ("012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356")

random = np.random.default_rng(0)


def draw_shifted(lit: str) -> Floats:
    """One digit, shifted by up to a pixel each way."""
    image = np.zeros((SIDE, SIDE), np.float32)
    for segment in lit:
        image[SEGMENTS[int(segment)]] = 1
    shifts = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    return np.stack([np.roll(image, shift, (0, 1)).ravel() for shift in shifts])


def sample(clean: Floats, count: int) -> tuple[Floats, Labels]:
    labels = random.integers(clean.shape[0], size=count, dtype=np.uint8)
    images = clean[labels, random.integers(clean.shape[1], size=count)]
    return images + 0.5 * random.standard_normal(images.shape, np.float32), labels


def forward(layers: Layers, images: Floats) -> list[Floats]:
    """Each layer's input, and last each digit's probability."""
    values = [images]
    for weights, bias in layers[:-1]:
        values.append(np.maximum(values[-1] @ weights.T + bias, 0))
    weights, bias = layers[-1]
    logits = values[-1] @ weights.T + bias
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    return [*values, exponentials / exponentials.sum(1, keepdims=True)]


def sgd_step(layers: Layers, images: Floats, labels: Labels, rate: float) -> None:
    """One step down the gradient of the cross-entropy."""
    *inputs, gradient = forward(layers, images)
    gradient[np.arange(len(labels)), labels] -= 1
    gradient *= rate / len(labels)
    for (weights, bias), x in zip(reversed(layers), reversed(inputs), strict=True):
        input_gradient = gradient @ weights * (x > 0)
        weights -= gradient.T @ x
        bias -= gradient.sum(0)
        gradient = input_gradient


def main() -> None:
    clean = np.stack([draw_shifted(lit) for lit in LIT])
    layers = [
        (random.standard_normal((n, k), np.float32) / k**0.5, np.zeros(n, np.float32))
        for k, n in pairwise(WIDTHS)
    ]
    for rate in np.linspace(0.2, 0, 800):
        sgd_step(layers, *sample(clean, 64), float(rate))

    images, labels = sample(clean, 1000)
    np.savez("model.npz", first=layers[0][0], second=layers[1][0], last=layers[2][0])
    np.concatenate([bias for _, bias in layers]).tofile("biases.f32")
    images.tofile("images.f32")
    labels.tofile("labels.u8")

    probabilities = forward(layers, images)[-1]
    correct = np.sum(probabilities.argmax(1) == labels)
    loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
    print(f"{correct} of {len(labels)} right, loss {loss:.5f}")


if __name__ == "__main__":
    main()
