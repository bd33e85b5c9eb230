"""Times calls on a GPU as a model makes them: from a CUDA graph, on weights that are not in L2."""

import math
import statistics
from collections.abc import Callable, Sequence

import torch

Multiply = Callable[[torch.Tensor], torch.Tensor]

CACHE_SIZES, MAX_COPIES = 3, 256
MIN_REPLAYS, MAX_REPLAYS, SECONDS = 5, 200, 0.15
BANDWIDTH_BYTES = 2 << 30


def cold_copies(weight_bytes: int) -> int:
    """How many copies of the weights it takes to overflow L2."""
    cache_bytes: int = torch.cuda.get_device_properties(0).L2_cache_size
    return min(math.ceil(CACHE_SIZES * cache_bytes / weight_bytes), MAX_COPIES)


def replay_seconds(graph: torch.cuda.CUDAGraph) -> float:
    """The first replay is untimed. It keeps the GPU busy while the host queues the second."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def time_calls(
    copies: Sequence[Multiply], x: torch.Tensor, min_calls: int
) -> tuple[float, torch.Tensor]:
    """The median seconds for a call, and the output of the last one."""
    calls = list(copies) * math.ceil(min_calls / len(copies))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for multiply in calls:
            y = multiply(x)
    y.zero_()  # so that a call that the graph missed shows
    replays = min(max(int(SECONDS / replay_seconds(graph)), MIN_REPLAYS), MAX_REPLAYS)
    return statistics.median(replay_seconds(graph) for _ in range(replays)) / len(calls), y


def describe_gpu() -> dict[str, float]:
    """The bandwidths are bytes a second: of a sum, and of a copy with reads and writes counted."""
    noise = torch.randn(BANDWIDTH_BYTES // 4, device="cuda")  # some memory compresses zeros
    target = torch.empty_like(noise)
    return {
        "multiprocessors": torch.cuda.get_device_properties(0).multi_processor_count,
        "read_bandwidth": BANDWIDTH_BYTES / time_calls([torch.sum], noise, 2)[0],
        "copy_bandwidth": 2 * BANDWIDTH_BYTES / time_calls([target.copy_], noise, 2)[0],
    }
