"""Measures how much noise in each layer's weights would change a model's outputs.

One backward pass from a random direction in the model's outputs gives a gradient g at each layer's
output, for its input x. White noise of variance v in row n of the weights then costs
v g[n]^2 |x|^2, on average. Rows have scales of their own, so v follows the row's mean square. For
logits the direction is drawn from the softmax's Fisher matrix, so the cost is a KL divergence.
"""

import math
import random
import warnings
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from opscope.torch._packed_layers import CONVOLUTIONS, windows_of
from opscope.torch._samples import evaluating, run
from opscope.torch._shared_weights import SharedWeight

ENOUGH_TOKENS = 1024
MAX_SAMPLES = 32
# Error feedback all but cancels the error on the few tokens whose inputs are huge.
MAX_RATIO_TO_MEDIAN = 16


def row_mean_squares(weight: SharedWeight) -> Tensor:
    matrix = weight.matrix.T if weight.is_transposed else weight.matrix
    norms: Tensor = torch.linalg.vector_norm(matrix, dim=1)
    return norms.float().square() / matrix.shape[1]


class Probe:
    def __init__(self) -> None:
        self.sensitivities: dict[SharedWeight, float] = defaultdict(float)
        self.token_counts: dict[nn.Module, int] = defaultdict(int)
        self.random = torch.Generator().manual_seed(0)
        # Every layer's output depends on this, so its gradient needs theirs, and no weight's.
        self.anchor = torch.zeros((), requires_grad=True)

    def hook(
        self, weight: SharedWeight, layer: nn.Module, args: Any, kwargs: dict[str, Any], y: Tensor
    ) -> Tensor:
        if not torch.is_grad_enabled() or not y.numel():
            return y
        x, channels = (*args, *kwargs.values())[0].detach(), -1
        if isinstance(layer, CONVOLUTIONS):
            x, channels = windows_of(layer, x)
        if isinstance(layer, nn.Embedding):  # whose input is one-hot, and whose output is a row
            norms, variances = y.detach().float().square().mean(-1), torch.ones(())
        else:
            norms, variances = x.float().square().sum(-1), row_mean_squares(weight)
            norms = norms.clamp(max=MAX_RATIO_TO_MEDIAN * norms.median())
        self.token_counts[layer] += norms.numel()

        def add(gradient: Tensor) -> None:
            squares = gradient.movedim(channels, -1).float().square().mul_(variances).sum(-1)
            self.sensitivities[weight] += float((squares * norms).sum())

        y = y + self.anchor
        y.register_hook(add)
        return y

    def signs(self, like: Tensor) -> Tensor:
        return 2 * torch.randint(2, like.shape, generator=self.random, dtype=torch.int8) - 1

    def backward(self, output: Any) -> None:
        logits = getattr(output, "logits", None)
        if isinstance(logits, Tensor) and logits.shape[-1] > 1:
            p = logits.detach().float().softmax(-1)
            direction = p.sqrt().mul_(self.signs(p))
            outputs, directions = (
                [logits],
                [direction.sub_(p.mul_(direction.sum(-1, keepdim=True)))],
            )
        else:
            outputs = [y for y in tree_leaves(output) if isinstance(y, Tensor) and y.requires_grad]
            directions = [
                self.signs(y) / y.detach().float().square().mean().sqrt() for y in outputs
            ]
        directions = [d.to(y.dtype) for d, y in zip(directions, outputs, strict=True)]
        torch.autograd.grad(outputs, self.anchor, directions)


def first_of_batch(sample: Any) -> Any:
    """A backward pass holds every activation, so a large batch of token sequences is cut short."""
    values = list(sample.values()) if isinstance(sample, Mapping) else [sample]
    tensors = [value for value in values if isinstance(value, Tensor)]
    if not tensors or any(
        x.ndim != 2 or x.shape != tensors[0].shape or x.is_floating_point() for x in tensors
    ):
        return sample
    count = math.ceil(ENOUGH_TOKENS / tensors[0].shape[1])
    if isinstance(sample, Mapping):
        return {key: x[:count] if isinstance(x, Tensor) else x for key, x in sample.items()}
    return sample[:count]


def measure_sensitivities(
    model: nn.Module, weights: list[SharedWeight], samples: list[Any]
) -> dict[SharedWeight, float]:
    """Weights that the samples do not reach are left out, and all are if there is no gradient."""
    with torch.inference_mode(False), evaluating(model) as hooks, torch.enable_grad():
        probe = Probe()
        for weight in weights:
            for layer in weight.layers:
                hook = partial(probe.hook, weight)
                hooks.enter_context(layer.register_forward_hook(hook, with_kwargs=True))
        for sample in random.Random(0).sample(samples, min(len(samples), MAX_SAMPLES)):
            try:
                probe.backward(run(model, first_of_batch(sample)))
            except RuntimeError as failure:
                warnings.warn(
                    f"the model has no gradient ({failure}), so max_size goes by what is usual for "
                    "each layer's size and place",
                    stacklevel=4,
                )
                return {}
            if max(probe.token_counts.values(), default=0) >= ENOUGH_TOKENS:
                break
    return {weight: s for weight, s in probe.sensitivities.items() if 0 < s < math.inf}
