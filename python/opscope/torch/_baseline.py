"""Measures how far quantizing has moved a model's predictions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from opscope import Error
from opscope.torch._samples import evaluating, list_samples, run


@dataclass(frozen=True)
class Comparison:
    """Printing it gives a summary."""

    kl_divergence: float  # from the baseline, in nats for each prediction
    same_top: float  # the share of predictions whose likeliest choice is unchanged
    perplexity_before: float | None  # None unless the model predicts its inputs' next tokens
    perplexity_after: float | None
    predictions: int

    def __str__(self) -> str:
        text = (
            f"Over {self.predictions} predictions, the KL divergence is {self.kl_divergence:.3g}, "
            f"and {self.same_top:.1%} keep their likeliest choice."
        )
        if self.perplexity_before is not None:
            text += (
                f"\nPerplexity went from {self.perplexity_before:.2f} "
                f"to {self.perplexity_after:.2f}."
            )
        return text


class Predictions(NamedTuple):
    log_probabilities: Tensor  # a row for each, without padding
    next_token_losses: Tensor | None


class Baseline:
    """Keeps a model's predictions for some inputs, each given as `model(x)` or `model(**x)`.

    baseline = Baseline(model, inputs)
    quantize(model, max_size="4.5bpw")
    print(baseline.compare(model))
    """

    def __init__(self, model: nn.Module, inputs: Iterable[Any]) -> None:
        self._samples = list_samples(inputs, "inputs")
        self._predictions = [predict(model, sample) for sample in self._samples]

    def compare(self, model: nn.Module) -> Comparison:
        divergence, same, count = 0.0, 0, 0
        losses_before, losses_after = [], []
        for sample, (before, losses) in zip(self._samples, self._predictions, strict=True):
            after, new_losses = predict(model, sample)
            if after.shape != before.shape:
                raise Error("the model's logits do not have the baseline's shape")
            gaps = (before - after).masked_fill_(before == -math.inf, 0)
            divergence += float(gaps.mul_(before.exp()).sum(-1).double().sum())
            same += int((before.argmax(-1) == after.argmax(-1)).sum())
            count += len(before)
            losses_before.append(losses)
            losses_after.append(new_losses)
        return Comparison(
            divergence / count,
            same / count,
            perplexity(losses_before),
            perplexity(losses_after),
            count,
        )


def perplexity(losses: list[Tensor | None]) -> float | None:
    known = [part for part in losses if part is not None and len(part)]
    return float(torch.cat(known).double().mean().exp()) if known else None


def next_token_losses(log_probabilities: Tensor, tokens: Any, is_real: Tensor) -> Tensor | None:
    """None unless the inputs are tokens that the logits could predict."""
    if (
        not isinstance(tokens, Tensor)
        or tokens.is_floating_point()
        or tokens.shape != is_real.shape
    ):
        return None
    if tokens.max() >= log_probabilities.shape[-1]:
        return None
    picked = log_probabilities[..., :-1, :].gather(-1, tokens[..., 1:, None].long())
    return -picked[..., 0][is_real[..., :-1] & is_real[..., 1:]]


def predict(model: nn.Module, sample: Any) -> Predictions:
    with evaluating(model):
        output = run(model, sample)
    logits = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
    if not isinstance(logits, Tensor) or logits.ndim == 0 or logits.shape[-1] < 2:
        raise Error("the model must give logits, alone, first in a tuple, or as `logits`")
    log_probabilities = logits.float().log_softmax(-1)
    arguments = sample if isinstance(sample, Mapping) else {"input_ids": sample}
    is_encoder_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    mask = arguments.get("decoder_attention_mask" if is_encoder_decoder else "attention_mask")
    if mask is None or mask.shape != logits.shape[:-1]:
        mask = logits.new_ones(logits.shape[:-1])
    is_real, losses = mask.bool(), None
    if not is_encoder_decoder and getattr(model, "can_generate", lambda: True)():
        losses = next_token_losses(log_probabilities, arguments.get("input_ids"), is_real)
    return Predictions(log_probabilities[is_real], losses)
