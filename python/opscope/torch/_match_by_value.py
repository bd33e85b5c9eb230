"""Pairs layers with a bundle's tensors by their values, where their names did not."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import torch
from torch.nn.functional import normalize

from opscope import Operation
from opscope.torch._compare import MIN_PROBE_TOKENS, kernel_matmul, layer_matmul, norm, random_signs
from opscope.torch._layers import Layer
from opscope.torch._sketch import SAME_SOURCE_DISTANCE, sketch, source_distance

# Unrelated weights differ by 1 or more, and the coarsest format loses 0.6.
MAX_RELATED_ERROR = 0.8
SAMPLED_CHANNELS = 16
MIN_PARALLEL_COSINE = 0.95  # a cosine; that of unrelated rows has a deviation of 0.18


class Candidate:
    """A tensor of the bundle that no layer has taken."""

    def __init__(self, operation: Operation, device: str) -> None:
        self.operation = operation
        self.device = torch.device(device)
        self.shape = operation.rows, operation.cols

    @cached_property
    def outputs(self) -> torch.Tensor:
        signs = random_signs(MIN_PROBE_TOKENS, self.operation.cols, self.device)
        return kernel_matmul(signs, self.operation)


def outputs_of(matrix: torch.Tensor) -> torch.Tensor:
    return layer_matmul(random_signs(MIN_PROBE_TOKENS, matrix.shape[1], matrix.device), matrix)


def match_by_value(layers: list[Layer], candidates: list[Candidate]) -> dict[str, str]:
    """The tensor for each layer that has one. Near matches count, for `check` to judge."""
    pairs: dict[str, str] = {}
    for find in (find_source, find_nearest):
        for layer in layers:
            if layer.name in pairs:
                continue
            kind = layer.matrix.shape, layer.weight.device
            same_shape = [
                candidate for candidate in candidates if (candidate.shape, candidate.device) == kind
            ]
            if same_shape and (match := find(layer.matrix, same_shape)):
                pairs[layer.name] = match.operation.name
                candidates = [candidate for candidate in candidates if candidate is not match]
    return pairs


def find_source(matrix: torch.Tensor, candidates: list[Candidate]) -> Candidate | None:
    sums = sketch(matrix)
    return next(
        (
            candidate
            for candidate in candidates
            if source_distance(sums, candidate.operation) <= SAME_SOURCE_DISTANCE
        ),
        None,
    )


def find_nearest(matrix: torch.Tensor, candidates: list[Candidate]) -> Candidate | None:
    outputs = outputs_of(matrix)
    nearest = min(candidates, key=lambda candidate: norm(candidate.outputs - outputs))
    return nearest if norm(nearest.outputs - outputs) < MAX_RELATED_ERROR * norm(outputs) else None


def rearranged(layers: list[Layer], candidates: list[Candidate]) -> Iterator[tuple[str, str]]:
    """Layers whose weights a tensor has in another form: fused, split, reordered or transposed."""
    for layer in layers:
        for matrix in (layer.matrix, layer.matrix.T):
            same_k = [
                candidate
                for candidate in candidates
                if (candidate.operation.cols, candidate.device) == (matrix.shape[1], matrix.device)
            ]
            outputs = outputs_of(matrix) if same_k else None
            for candidate in same_k:
                if share_rows(outputs, candidate.outputs):
                    yield layer.name, candidate.operation.name


def share_rows(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether most rows of the smaller matrix are among the larger's, going by their outputs."""
    smaller, larger = sorted((first, second), key=lambda outputs: outputs.shape[1])
    smaller = smaller[:, :: max(1, smaller.shape[1] // SAMPLED_CHANNELS)]
    cosines, nearest = (normalize(smaller, dim=0).T @ normalize(larger, dim=0)).max(1)
    lengths = larger[:, nearest].norm(dim=0) / smaller.norm(dim=0)
    return bool(
        ((cosines > MIN_PARALLEL_COSINE) & ((lengths - 1).abs() < 0.2)).float().mean() > 0.5
    )


def count_same_shapes(layers: list[Layer], candidates: list[Candidate]) -> int:
    """How many of the layers could each have one of the tensors, by shape alone."""
    shapes = Counter(tuple(layer.matrix.shape) for layer in layers)
    return (shapes & Counter(candidate.shape for candidate in candidates)).total()
