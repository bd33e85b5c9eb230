"""Times a model in ONNX Runtime with and without the provider, and prints a table.
docs/reference/onnxruntime-benchmark.md has the method."""

import argparse
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from onnx_models import workloads
from onnx_models.sessions import CSession, Feeds, PythonSession, Session

SAMPLE_SECONDS = 0.1
SETTLE_SECONDS = 0.1  # a session's threads spin after a run, and would slow the next session down


def time_interleaved(
    sessions: Mapping[str, Session], feeds: Feeds, rounds: int
) -> dict[str, float]:
    samples = defaultdict(list)
    for _ in range(rounds):
        for name, session in sessions.items():
            time.sleep(SETTLE_SECONDS)
            samples[name].append(session.run(feeds, SAMPLE_SECONDS)[1])
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def print_table(columns: Mapping[str, Mapping[str, str]]) -> None:
    print(f"| Variant | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(column[name] for column in columns.values())} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=workloads.NAMES)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--models", type=Path, help="where the files are kept; BUILD/onnx-models")
    parser.add_argument("--c-api", action="store_true", help="needs make opscope-onnx-host")
    parser.add_argument("--option", nargs=2, action="append", default=[], help="the provider's")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7, help="0 times nothing")
    parser.add_argument("--no-accuracy", action="store_true")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    workload = workloads.load(arguments.model, arguments.models or build / "onnx-models")

    def start(model: Path, provider: Path | None = None) -> Session:
        settings = (model, arguments.threads, provider, dict(arguments.option))
        host = build / "opscope-onnx-host"
        return CSession(*settings, host) if arguments.c_api else PythonSession(*settings)

    variants = {name: (model, None) for name, model in workload.peers().items()}
    ours = {"ours": (workload.ours, build / "libopscope-onnxruntime.so")}
    sessions, loading = {}, {}
    for name, (model, provider) in (variants | ours).items():
        began = time.perf_counter()
        sessions[name] = start(model, provider)
        loading[name] = f"{time.perf_counter() - began:.2f}"

    columns = {}
    for task, feeds in workload.tasks().items() if arguments.rounds else ():
        seconds = time_interleaved(sessions, feeds, arguments.rounds)
        columns[f"{task}, ms"] = {name: f"{1000 * seconds[name]:.4g}" for name in sessions}
    columns["Loading, s"] = loading
    if not arguments.no_accuracy:
        expected = workload.outputs(start(workload.reference))
        columns["Accuracy"] = {
            name: workload.accuracy(workload.outputs(session), expected)
            for name, session in sessions.items()
        }
    print_table(columns)


if __name__ == "__main__":
    main()
