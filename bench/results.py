"""The results that bench/comparison.c saves, and the ratios that follow from them."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

OURS, GGML = "ours", "ggml"
LIBRARIES = (GGML, "ik_llama.cpp", "ONNX Runtime", "oneDNN", "OpenBLAS")
LARGEST_COLD_BATCH = 16  # as in tuner/timing


@dataclass(frozen=True)
class Side:
    library: str
    name: str
    version: str
    weights: str
    bytes: int
    is_float: bool
    error: float
    seconds: list[float]  # in each round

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


def paired_ratio(over: list[float], under: list[float]) -> float:
    """Taken round by round, so that drift cancels."""
    return median(a / b for a, b in zip(over, under, strict=True))


@dataclass(frozen=True)
class Cell:
    """One of our rows at one setting, with the peers and the limits of the same rounds."""

    cpu: str
    effort: str
    n: int
    k: int
    m: int
    threads: int
    limits: dict[str, Limit]
    ours: Side
    peers: list[Side]

    @property
    def row(self) -> str:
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
    def work_done(self) -> float:
        """The share of the dense product's multiplies that our format needs."""
        if self.row.startswith("lowrank-"):
            return int(self.row.removeprefix("lowrank-")) * (self.n + self.k) / (self.n * self.k)
        return 0.5 if self.row.startswith("sparse24") else 1

    def gain_over(self, peer: Side) -> float:
        return paired_ratio(peer.seconds, self.ours.seconds)

    def fastest(self, *libraries: str) -> Side | None:
        among = [peer for peer in self.peers if peer.library in libraries]
        return min(among, key=self.gain_over, default=None)

    def gain(self, library: str) -> float | None:
        peer = self.fastest(library)
        return self.gain_over(peer) if peer else None

    def share(self, key: str, amount: float, side: Side) -> float:
        limit = self.limits.get(key)
        return amount / limit.amount * paired_ratio(limit.seconds, side.seconds) if limit else 0

    def read_share(self, side: Side) -> float:
        return self.share("read", side.bytes, side)

    def peak_share(self, side: Side) -> float:
        operations = self.operations * (self.work_done if side is self.ours else 1)
        return self.share("float" if side.is_float else "integer", operations, side)

    def limit_share(self, side: Side) -> float:
        is_cold = self.m <= LARGEST_COLD_BATCH
        return max(self.peak_share(side), self.read_share(side) if is_cold else 0)


class Results:
    """Some cells. A selection keeps the thread counts of the whole, so that columns line up."""

    def __init__(self, cells: list[Cell], thread_counts: list[int]) -> None:
        self.cells = cells
        self.thread_counts = thread_counts
        self.rows = list(dict.fromkeys(cell.row for cell in cells))
        self.shapes = list(dict.fromkeys(cell.shape for cell in cells))
        self.batches = sorted({cell.m for cell in cells})

    def where(self, **wanted: object) -> "Results":
        cells = [c for c in self.cells if all(getattr(c, k) == v for k, v in wanted.items())]
        return Results(cells, self.thread_counts)

    @property
    def limit_names(self) -> list[str]:
        return list(dict.fromkeys(limit.name for c in self.cells for limit in c.limits.values()))

    def limit_rate(self, name: str) -> float:
        limits = [limit for c in self.cells for limit in c.limits.values() if limit.name == name]
        return median([limit.amount / each for limit in limits for each in limit.seconds] or [0])


def parse_cell(saved: dict[str, Any]) -> Cell:
    parts: dict[str, Any] = {
        "limits": {key: Limit(**limit) for key, limit in saved["limits"].items()},
        "ours": Side(**saved["ours"]),
        "peers": [Side(**peer) for peer in saved["peers"]],
    }
    return Cell(**(saved | parts))


def load(folder: Path) -> Results:
    cells = []
    for file in sorted(folder.glob("*.json")):
        try:
            cells += [parse_cell(saved) for saved in json.loads(file.read_bytes()).values()]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{file} does not hold the benchmark's results; remove it") from error
    if not cells:
        raise ValueError(f"{folder} holds no results; run make bench")
    cells.sort(key=lambda cell: (-cell.n * cell.k, cell.n, cell.threads, cell.m))
    return Results(cells, sorted({cell.threads for cell in cells}))
