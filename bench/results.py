"""The results that bench/comparison.c saves, and the ratios that follow from them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

OURS, BUILTIN, OTHER, GGML = "ours", "built-in", "other", "ggml"
LIBRARIES = (GGML, "ik_llama.cpp", "ONNX Runtime", "oneDNN", "OpenBLAS")
MAX_COLD_BATCH = 16  # as in tuner/timing


@dataclass(frozen=True)
class Implementation:
    library: str
    name: str
    version: str
    weights: str
    bytes: int
    is_float: bool
    error: float
    seconds: list[float]  # in each repetition
    is_bf16: bool = False
    is_int16: bool = False

    @property
    def median(self) -> float:
        return median(self.seconds)

    @property
    def type(self) -> str:
        return self.name.removeprefix(self.library).strip()


@dataclass(frozen=True)
class Limit:
    name: str
    amount: int  # bytes or operations
    seconds: list[float]


def paired_ratio(numerators: list[float], denominators: list[float]) -> float:
    """Taken for each repetition, so that drift cancels."""
    return median(a / b for a, b in zip(numerators, denominators, strict=True))


@dataclass(frozen=True)
class Comparison:
    """One of our formats at one shape, M and thread count, with its peers and the limits."""

    was_contended: bool
    study: str
    cpu: str
    effort: str
    n: int
    k: int
    m: int
    threads: int
    limits: dict[str, Limit]
    ours: Implementation
    peers: list[Implementation]

    @property
    def case(self) -> str:
        return self.ours.name

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.k

    @property
    def shape_name(self) -> str:
        return f"{self.n} x {self.k}"

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def work_fraction(self) -> float:
        """The share of the dense product's multiplies that our format needs."""
        if self.case.startswith("lowrank-"):
            return int(self.case.removeprefix("lowrank-")) * (self.n + self.k) / (self.n * self.k)
        return 0.5 if self.case.startswith("sparse24") else 1

    def speedup_over(self, peer: Implementation) -> float:
        return paired_ratio(peer.seconds, self.ours.seconds)

    def fastest(self, *libraries: str) -> Implementation | None:
        among = [peer for peer in self.peers if peer.library in libraries]
        return min(among, key=self.speedup_over, default=None)

    def speedup(self, library: str) -> float | None:
        peer = self.fastest(library)
        return self.speedup_over(peer) if peer else None

    def fraction(self, key: str, amount: float, implementation: Implementation) -> float:
        limit = self.limits.get(key)
        return (
            amount / limit.amount * paired_ratio(limit.seconds, implementation.seconds)
            if limit
            else 0
        )

    def bandwidth_fraction(self, implementation: Implementation) -> float:
        return self.fraction("read", implementation.bytes, implementation)

    def peak_fraction(self, implementation: Implementation) -> float:
        operations = self.operations * (self.work_fraction if implementation is self.ours else 1)
        if implementation.is_int16:
            in_f32 = self.n / (self.n + self.k) if implementation.name.startswith("lowrank-") else 0
            return self.fraction(
                "integer", 2 * (1 - in_f32) * operations, implementation
            ) + self.fraction("float", in_f32 * operations, implementation)
        if implementation.is_bf16 and "bf16" in self.limits:
            return self.fraction("bf16", operations, implementation)
        return self.fraction(
            "float" if implementation.is_float else "integer", operations, implementation
        )

    def limit_fraction(self, implementation: Implementation) -> float:
        is_cold = self.m <= MAX_COLD_BATCH
        return max(
            self.peak_fraction(implementation),
            self.bandwidth_fraction(implementation) if is_cold else 0,
        )

    @property
    def time_over_limit(self) -> float:
        """Our time over the larger of the memory time and the arithmetic time."""
        return 1 / self.limit_fraction(self.ours)

    @property
    def int8_peak_fraction(self) -> float:
        """Counting the dense product, whatever our format multiplies."""
        return self.fraction("integer", self.operations, self.ours)


class Results:
    """Some comparisons. A selection keeps all the thread counts, so that columns line up."""

    def __init__(self, comparisons: list[Comparison], thread_counts: list[int]) -> None:
        self.comparisons = comparisons
        self.thread_counts = thread_counts
        self.cases = list(dict.fromkeys(comparison.case for comparison in comparisons))
        self.shapes = list(dict.fromkeys(comparison.shape for comparison in comparisons))
        self.batches = sorted({comparison.m for comparison in comparisons})

    def where(self, **conditions: object) -> "Results":
        return self.matching(lambda c: all(getattr(c, k) == v for k, v in conditions.items()))

    def matching(self, condition: Callable[[Comparison], bool]) -> "Results":
        return Results(list(filter(condition, self.comparisons)), self.thread_counts)

    def of_study(self, study: str) -> "Results":
        comparisons = self.where(study=study).comparisons
        return Results(comparisons, sorted({comparison.threads for comparison in comparisons}))

    @property
    def limit_names(self) -> list[str]:
        return list(
            dict.fromkeys(limit.name for c in self.comparisons for limit in c.limits.values())
        )

    def limit_rate(self, name: str) -> float:
        limits = [
            limit for c in self.comparisons for limit in c.limits.values() if limit.name == name
        ]
        return median(
            [limit.amount / seconds for limit in limits for seconds in limit.seconds] or [0]
        )


def parse_comparison(saved: dict[str, Any]) -> Comparison:
    parts: dict[str, Any] = {
        "limits": {key: Limit(**limit) for key, limit in saved["limits"].items()},
        "ours": Implementation(**saved["ours"]),
        "peers": [Implementation(**peer) for peer in saved["peers"]],
    }
    return Comparison(**(saved | parts))


def with_true_bandwidth(comparison: Comparison, among: list[Comparison]) -> Comparison:
    """A kernel that read cold weights faster than the loop timed beside it becomes the limit."""
    loop = comparison.limits["read"]
    fractions = [
        other.bandwidth_fraction(implementation)
        for other in among
        if other.m <= MAX_COLD_BATCH and other.limits["read"] == loop
        for implementation in (other.ours, *other.peers)
    ]
    seconds = [sample / max([1, *fractions]) for sample in loop.seconds]
    return replace(comparison, limits=comparison.limits | {"read": replace(loop, seconds=seconds)})


def load(folder: Path) -> Results:
    comparisons = []
    for file in sorted(folder.glob("*.json")):
        try:
            parsed = [parse_comparison(saved) for saved in json.loads(file.read_bytes()).values()]
            comparisons += [with_true_bandwidth(comparison, parsed) for comparison in parsed]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{file} does not hold the benchmark's results; remove it") from error
    if not comparisons:
        raise ValueError(f"{folder} holds no results; run make bench")
    if len({comparison.cpu for comparison in comparisons}) > 1:
        raise ValueError(f"{folder} holds results from several CPUs; remove it")
    comparisons.sort(
        key=lambda comparison: (
            -comparison.n * comparison.k,
            comparison.n,
            comparison.threads,
            comparison.m,
        )
    )
    return Results(comparisons, sorted({comparison.threads for comparison in comparisons}))
