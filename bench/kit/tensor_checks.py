"""Checks the Python package on PyTorch's tensors: tensor_checks BUNDLE DECODED.npy DEVICE."""

import sys
from collections.abc import Iterator

import numpy as np
import torch

import opscope

from .matrices import check_product
from .results import KitError

TOLERANCE = 0.01
CHAIN_LENGTH, REPLAYS = 3, 100
Check = tuple[str, torch.Tensor, torch.Tensor]  # its name, the output, and what that should be


def plain_checks(op: opscope.Operation, weights: torch.Tensor, x: torch.Tensor) -> Iterator[Check]:
    wanted = x.float() @ weights.T
    for m in (1, 17, len(x)):
        yield f"M = {m}", op(x[:m]), wanted[:m]
    bias = torch.randn(op.rows, device=x.device)
    yield "bias", op(x, bias=bias), wanted + bias
    yield "accumulate", op(x, out=wanted.to(x.dtype, copy=True), accumulate=True), 2 * wanted
    yield "unaligned rows", op(torch.nn.functional.pad(x, (1, 0))[:, 1:]), wanted


def stream_checks(op: opscope.Operation, weights: torch.Tensor, x: torch.Tensor) -> Iterator[Check]:
    """X changes just before each product, so one that is on another stream reads the old values."""
    x = x[:4].clone()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**7)
        y = op(x.normal_())
    stream.synchronize()
    yield "another stream", y, x.float() @ weights.T
    with torch.cuda.graph(graph):
        y = op(x)
    for name in ("graph", "graph again"):
        x.normal_()
        graph.replay()
        yield name, y, x.float() @ weights.T


def check_chains(op: opscope.Operation, x: torch.Tensor) -> None:
    """Each product may start before the last has ended, and must still wait for its input."""
    graph = torch.cuda.CUDAGraph()
    for m in (1, 16, len(x)):
        wanted = x[:m]
        for _ in range(CHAIN_LENGTH):
            wanted = op(wanted)
            torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            y = x[:m]
            for _ in range(CHAIN_LENGTH):
                y = op(y)
        for _ in range(REPLAYS):
            graph.replay()
            if not torch.equal(y, wanted):
                raise KitError(f"a chain of products at M = {m} differs from the same, one by one")
        graph.reset()


def main(bundle: str, decoded: str, device: str) -> None:
    weights = torch.from_numpy(np.load(decoded)).to(device)
    (op,) = opscope.Bundle(bundle, device=device).values()
    x = torch.randn(300, op.cols, device=device, dtype=getattr(torch, op.dtype))
    for checks in (plain_checks, stream_checks) if x.is_cuda else (plain_checks,):
        for name, y, wanted in checks(op, weights, x):
            print(name, flush=True)
            check_product(y.float().cpu().numpy(), wanted.cpu().numpy(), TOLERANCE)
    if x.is_cuda:
        print("chains", flush=True)
        check_chains(op, x)


if __name__ == "__main__":
    main(*sys.argv[1:])
