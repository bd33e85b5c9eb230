"""Pairs layers with a bundle's tensors by their values, where their names did not."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import torch
from torch.nn.functional import normalize

from opscope import Operation
from opscope.torch._compare import PROBE_ROWS, kernel_product, layer_product, norm, random_signs
from opscope.torch._layers import Layer
from opscope.torch._sketch import SAME, sketch, source_distance

# Unrelated weights differ by 1 or more, and the coarsest format loses 0.6.
RELATED = 0.8
SAMPLED_ROWS = 16
PARALLEL = 0.95  # a cosine; that of unrelated rows has a deviation of 0.18


class Candidate:
    """A tensor of the bundle that no layer has taken."""

    def __init__(self, operation: Operation, device: str) -> None:
        self.operation = operation
        self.device = torch.device(device)
        self.shape = operation.rows, operation.cols

    @cached_property
    def outputs(self) -> torch.Tensor:
        signs = random_signs(PROBE_ROWS, self.operation.cols, self.device)
        return kernel_product(signs, self.operation)


def outputs_of(matrix: torch.Tensor) -> torch.Tensor:
    return layer_product(random_signs(PROBE_ROWS, matrix.shape[1], matrix.device), matrix)


def pair_by_content(layers: list[Layer], candidates: list[Candidate]) -> dict[str, str]:
    """The tensor for each layer that has one. Near matches count, for `check` to judge."""
    pairs: dict[str, str] = {}
    for find in (find_source, find_nearest):
        for layer in layers:
            if layer.name in pairs:
                continue
            kind = layer.matrix.shape, layer.weight.device
            alike = [one for one in candidates if (one.shape, one.device) == kind]
            if alike and (found := find(layer.matrix, alike)):
                pairs[layer.name] = found.operation.name
                candidates = [one for one in candidates if one is not found]
    return pairs


def find_source(matrix: torch.Tensor, candidates: list[Candidate]) -> Candidate | None:
    sums = sketch(matrix)
    return next((one for one in candidates if source_distance(sums, one.operation) <= SAME), None)


def find_nearest(matrix: torch.Tensor, candidates: list[Candidate]) -> Candidate | None:
    outputs = outputs_of(matrix)
    nearest = min(candidates, key=lambda candidate: norm(candidate.outputs - outputs))
    return nearest if norm(nearest.outputs - outputs) < RELATED * norm(outputs) else None


def rearranged(layers: list[Layer], candidates: list[Candidate]) -> Iterator[tuple[str, str]]:
    """Layers whose weights a tensor has in another form: fused, split, reordered or transposed."""
    for layer in layers:
        for matrix in (layer.matrix, layer.matrix.T):
            alike = [
                candidate
                for candidate in candidates
                if (candidate.operation.cols, candidate.device) == (matrix.shape[1], matrix.device)
            ]
            outputs = outputs_of(matrix) if alike else None
            for candidate in alike:
                if share_rows(outputs, candidate.outputs):
                    yield layer.name, candidate.operation.name


def share_rows(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether most rows of the smaller matrix are among the larger's, going by their outputs."""
    few, many = sorted((first, second), key=lambda outputs: outputs.shape[1])
    few = few[:, :: max(1, few.shape[1] // SAMPLED_ROWS)]
    cosines, places = (normalize(few, dim=0).T @ normalize(many, dim=0)).max(1)
    lengths = many[:, places].norm(dim=0) / few.norm(dim=0)
    return bool(((cosines > PARALLEL) & ((lengths - 1).abs() < 0.2)).float().mean() > 0.5)


def count_same_shapes(layers: list[Layer], candidates: list[Candidate]) -> int:
    """How many of the layers could each have one of the tensors, by shape alone."""
    shapes = Counter(tuple(layer.matrix.shape) for layer in layers)
    return (shapes & Counter(candidate.shape for candidate in candidates)).total()
