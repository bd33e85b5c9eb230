"""What is raced: the cases, their peers and targets, and the shapes and sizes of M."""

import re
from dataclasses import dataclass, replace

from .results import KitError

OURS, CUBLAS = "opscope", "cuBLAS f16"
MAX_SMALL_BATCH, MIN_LARGE_BATCH = 16, 512


@dataclass(frozen=True)
class Case:
    name: str
    format: str
    activations: str = "float"
    peers: tuple[str, ...] = ()  # besides cuBLAS, which races in every case
    bandwidth_target: float | None = 0.8  # at small M, the share of the read bandwidth
    speed_target: tuple[float, str] | None = None  # at large M, the share of a peer's speed

    @property
    def options(self) -> tuple[str, ...]:
        """For opscope-gen."""
        return "--format", self.format, "--activations", self.activations, "--io-type", "f16"

    @property
    def tolerance(self) -> float:
        """For each token's relative error. It is about twice what rounding X costs."""
        return {"float": 0.01, "int8-row": 0.025, "fp8": 0.05}[self.activations]


INT4_PEERS = ("_weight_int4pack_mm", "Humming", "GemLite")
OTHER_FAMILIES = ("ternary", "sparse24-int4-g128", "lut4", "lowrank-256", "fp8-e4m3")
VARIANTS = ("mx-e2m1", "int8")
CASES = {
    case.name: case
    for case in (
        Case("int4-g128", "int4-g128", "float", INT4_PEERS, 0.85, (0.9, CUBLAS)),
        Case("fp8.fp8", "fp8-e4m3", "fp8", ("_scaled_mm",), None, (1, "_scaled_mm")),
        Case("int8.int8", "int8", "int8-row", ("_int_mm",), None, (1, "_int_mm")),
        Case("sparse24-f16", "sparse24-f16", "float", ("cuSPARSELt",), None, (1, "cuSPARSELt")),
        *(Case(name, name) for name in OTHER_FAMILIES + VARIANTS),
    )
}

TARGET_SHAPE = (8192, 8192)  # that the targets for bandwidth are for
# Llama 3's layers as N x K, with Q, K and V fused, and gate and up.
SHAPES = {
    TARGET_SHAPE: "70B o",
    (4096, 14336): "8B down",
    (28672, 4096): "8B gate, up",
    (6144, 4096): "8B qkv",
    (4096, 4096): "8B o",
    (8192, 28672): "70B down",
    (10240, 8192): "70B qkv",
    (57344, 8192): "70B gate, up",
}


@dataclass(frozen=True)
class Cell:
    """One matrix, which is tuned and raced at each size of M."""

    case: Case
    n: int
    k: int
    batches: tuple[int, ...]

    @property
    def batch_list(self) -> str:
        return ",".join(map(str, self.batches))

    def __str__(self) -> str:
        return f"{self.case.name}/{self.n}x{self.k}/{self.batch_list}"

    def shrunk(self) -> "Cell":
        """For the simulator. _int_mm takes no M under 17."""
        batches = {1 if batch <= MAX_SMALL_BATCH else 24 for batch in self.batches}
        return replace(self, n=128, k=256, batches=tuple(sorted(batches)))


def parse_cell(text: str) -> Cell:
    number = r"[1-9]\d*"
    match = re.fullmatch(rf"([^/]+)/({number})x({number})/({number}(?:,{number})*)", text)
    if not match:
        raise KitError(f"'{text}' is not CASE/NxK/M,M, such as int4-g128/4096x4096/1,16")
    if match[1] not in CASES:
        raise KitError(f"there is no case '{match[1]}'; there are {', '.join(CASES)}")
    batches = tuple(sorted({int(batch) for batch in match[4].split(",")}))
    return Cell(CASES[match[1]], int(match[2]), int(match[3]), batches)


def default_cells() -> list[Cell]:
    """The most valuable first: every target, then int4 on each shape, then the rest."""
    small, large = (1, MAX_SMALL_BATCH), (MIN_LARGE_BATCH, 4096)
    int4, *others = CASES.values()
    return [
        Cell(int4, *TARGET_SHAPE, (*small, 128, *large)),
        *(Cell(case, *TARGET_SHAPE, large) for case in others if case.speed_target),
        *(Cell(CASES[name], *TARGET_SHAPE, small) for name in OTHER_FAMILIES),
        *(Cell(int4, *shape, (*small, 4096)) for shape in SHAPES if shape != TARGET_SHAPE),
        *(Cell(CASES[name], *TARGET_SHAPE, small) for name in VARIANTS),
    ]
