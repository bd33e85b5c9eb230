"""Races one cell through PyTorch, in a folder that has its w.opscope and decoded.npy.

Each result is added to a file as a line of JSON. A failure that may have spoiled the CUDA context
ends the process, and so does an implementation that takes too long.
"""

import argparse
import json
import signal
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from . import implementations, timing
from .cases import MAX_SMALL_BATCH, OURS, Cell, parse_cell
from .implementations import Implementation
from .matrices import check_product
from .results import Json, KitError

RECORD_SECONDS = 40  # for one size of M, with any compiling and autotuning
CHECKED_TOKENS = 64  # evenly spread, from the first to the last
# Replaying a graph has a cost of its own, which short calls must share among many.
MIN_SHORT_CALLS, MIN_LONG_CALLS = 32, 4


def describe(error: Exception) -> str:
    text = str(error) if isinstance(error, KitError) else f"{type(error).__name__}: {error}"
    return text.partition("\n")[0][:300]


def check(
    implementation: Implementation, x: torch.Tensor, y: torch.Tensor, tolerance: float
) -> float:
    if y.shape != (len(x), len(implementation.weights)):
        raise KitError(f"its output has shape {tuple(y.shape)}")
    tokens = torch.linspace(0, len(x) - 1, min(len(x), CHECKED_TOKENS), device=x.device).long()
    wanted = x[tokens].float() @ implementation.weights.T
    got = y[tokens].float() * implementation.output_scale
    return check_product(got.cpu().numpy(), wanted.cpu().numpy(), tolerance)


def race_implementation(
    name: str, cell: Cell, weights: torch.Tensor, simulator: Path | None
) -> Iterator[Json]:
    try:
        if name == OURS and simulator:
            implementation = implementations.on_simulator(weights, simulator)
        else:
            implementation = implementations.PREPARERS[name](weights)
        count = timing.cold_copies(implementation.weight_bytes) if weights.is_cuda else 1
        copies = [implementation.load() for _ in range(count)]
    except Exception as error:
        yield from ({"batch": batch, "failure": describe(error)} for batch in cell.batches)
        return
    for batch in cell.batches:
        torch.manual_seed(batch)
        x = torch.randn(batch, cell.k, device=weights.device).half()
        try:
            operand = implementation.convert(x)
            for multiply in copies:  # which also compiles and autotunes, before any capture
                y = multiply(operand)
            record = {"batch": batch, "error": check(implementation, x, y, cell.case.tolerance)}
        except Exception as error:
            yield {"batch": batch, "failure": describe(error)}
            continue
        if weights.is_cuda:
            min_calls = MIN_SHORT_CALLS if batch <= MAX_SMALL_BATCH else MIN_LONG_CALLS
            seconds, y = timing.time_calls(copies, operand, min_calls)
            check(implementation, x, y, cell.case.tolerance)
            record["microseconds"] = 1e6 * seconds
        yield record | {"weight_bytes": implementation.weight_bytes, "copies": count}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cell", type=parse_cell)
    parser.add_argument("records", type=Path)
    parser.add_argument("implementations", nargs="+", choices=implementations.PREPARERS)
    parser.add_argument("--simulator", type=Path, metavar="OPSCOPE_RUN", help="time nothing")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    weights = torch.from_numpy(np.load("decoded.npy")).to("cpu" if options.simulator else "cuda")
    with options.records.open("a", buffering=1) as records:
        machine = {"torch": torch.__version__} | (timing.describe_gpu() if weights.is_cuda else {})
        print(json.dumps(machine), file=records)
        for name in options.implementations:
            signal.alarm(RECORD_SECONDS)
            for record in race_implementation(name, options.cell, weights, options.simulator):
                if weights.is_cuda:
                    torch.cuda.synchronize()  # raises if the implementation has faulted
                print(json.dumps({"implementation": name} | record), file=records)
                signal.alarm(RECORD_SECONDS)


if __name__ == "__main__":
    main()
