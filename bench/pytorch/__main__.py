"""Times a model's variants in turn, and prints a table. docs/reference/pytorch-benchmark.md has the
method."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import torch

from pytorch.variants import VARIANTS, compiled
from pytorch.workloads import WORKLOADS, Call

MIN_SAMPLE_SECONDS = 0.1


def seconds_per_call(call: Call) -> float:
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < MIN_SAMPLE_SECONDS:
        call()
        count += 1
    return seconds / count


def time_interleaved(
    calls: dict[tuple[str, str], Call], rounds: int
) -> dict[tuple[str, str], float]:
    samples = defaultdict(list)
    for _ in range(rounds):
        for key, call in calls.items():
            samples[key].append(seconds_per_call(call))
    return {key: statistics.median(seconds) for key, seconds in samples.items()}


def print_table(seconds: dict[tuple[str, str], float], accuracies: dict[str, str]) -> None:
    tasks = list(dict.fromkeys(task for _, task in seconds))
    print(f"| Variant | {' | '.join(f'{task}, ms' for task in tasks)} | Accuracy |")
    print(f"|---|{'--:|' * len(tasks)}---|")
    for name, accuracy in accuracies.items():
        cells = [
            "; ".join(
                f"{1000 * seconds[key]:.4g}"
                for key in ((name, task), (f"{name}, compiled", task))
                if key in seconds
            )
            for task in tasks
        ]
        print(f"| {name} | {' | '.join(cells)} | {accuracy} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=WORKLOADS)
    parser.add_argument("--data", type=Path, default=Path(), help="images, and 16 kHz mono .wav")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--compile", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    torch._dynamo.config.recompile_limit = 4 * len(VARIANTS)

    workload = WORKLOADS[options.model](options.data)
    expected = workload.outputs(workload.model)
    calls, accuracies = {}, {}
    for name in options.variants:
        start = time.perf_counter()
        model = VARIANTS[name].of(workload.model)
        accuracies[name] = workload.accuracy(workload.outputs(model), expected)
        ways = {name: workload.calls(model, lambda function: function)}
        if name in options.compile and VARIANTS[name].compiles:
            ways[f"{name}, compiled"] = workload.calls(model, compiled)
        for way, tasks in ways.items():
            for task, call in tasks:
                call()
                calls[way, task] = call
        print(f"prepared {name} in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print_table(time_interleaved(calls, options.rounds), accuracies)


if __name__ == "__main__":
    main()
