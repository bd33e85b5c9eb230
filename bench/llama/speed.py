"""Times prompts and generation, with the programs taking turns at each test."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import gguf

from .models import Model
from .processes import BenchError, SteppedBench, run
from .programs import OURS, Program, plugin_lines
from .results import Speed

# One round. Short tests are cheap and noisy, so they repeat. The longest is first, since it also
# brings every expert's pages in.
PROMPTS = (512, 64, 16, 4, 64, 16, 4, 16, 4, 4)
GENERATIONS = (4,) * 6
SAMPLES = 2  # in each test; the first warms up


def bytes_per_token(path: Path) -> int:
    """What generation reads: all but the embedding, unless that is the head, and idle experts."""
    reader = gguf.GGUFReader(path)
    used = reader.get_field(f"{reader.fields['general.architecture'].contents()}.expert_used_count")
    sizes = {}
    for tensor in reader.tensors:
        sizes[tensor.name] = tensor.n_bytes
        if used and "_exps." in tensor.name:
            sizes[tensor.name] = tensor.n_bytes // int(tensor.shape[2]) * used.contents()
    if "output.weight" in sizes:
        del sizes["token_embd.weight"]
    return sum(sizes.values())


def listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def start(program: Program, path: Path, threads: Sequence[int]) -> SteppedBench:
    tests = ["-t", listed(threads), "-p", listed(PROMPTS), "-n", listed(GENERATIONS)]
    return program.start_bench(path, *tests, "-r", str(SAMPLES))


def measure(
    model: Model,
    folder: Path,
    programs: Sequence[Program],
    threads: Sequence[int],
    rounds: int,
    bandwidth_program: Path,
) -> list[Speed]:
    path, schedule = model.path(folder), list(threads) * rounds
    tests = [(count, size) for count in schedule for size in (*PROMPTS, *[1] * len(GENERATIONS))]
    rates: dict[int, dict[str, dict[str, list[float]]]] = {n: defaultdict(dict) for n in threads}
    benches: dict[str, SteppedBench] = {}
    with ExitStack() as stack:
        for turn, (count, batch) in enumerate(tests):
            first = turn % len(programs)
            for program in [*programs[first:], *programs[:first]]:
                if turn == 0:
                    bench = start(program, path, schedule)
                    benches[program.label] = stack.enter_context(closing(bench))
                test = benches[program.label].next_test()
                if (test["n_threads"], test["n_prompt"] or 1) != (count, batch):
                    raise BenchError(f"{program.label} ran its tests in an unexpected order")
                if turn == 0:
                    program.check_log(bench.log())
                tokens = test["n_prompt"] + test["n_gen"]
                samples = rates[count][str(batch)].setdefault(program.label, [])
                samples += [round(tokens * 1e9 / ns, 2) for ns in test["samples_ns"]]
        said = [plugin_lines(benches[p.label].log()) for p in programs if p.name in OURS]
    size, lines = bytes_per_token(path), [line for log in said for line in log]
    return [
        Speed(str(model), n, size, float(run([bandwidth_program, str(n)])), dict(rates[n]), lines)
        for n in threads
    ]
