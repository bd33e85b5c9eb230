"""Runs a model on a user's sample inputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn


def list_samples(samples: Iterable[Any], name: str) -> list[Any]:
    """They may be needed several times, and an iterator gives them once."""
    if isinstance(samples, Mapping | str):
        raise TypeError(f"{name} must be an iterable of the model's inputs, such as [inputs]")
    listed = list(samples)
    if not listed:
        raise ValueError(f"{name} has no inputs")
    if any(isinstance(sample, str) for sample in listed):
        raise TypeError(f"{name} must have what the model takes, not text; tokenize it first")
    return listed


def run(model: Callable[..., Any], sample: Any) -> Any:
    return model(**sample) if isinstance(sample, Mapping) else model(sample)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[ExitStack]:
    """Turns off dropout and gradients for a while. The stack is for hooks to remove afterwards."""
    with ExitStack() as stack, torch.no_grad():
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            module.training = False
        yield stack
