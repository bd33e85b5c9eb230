"""What the benchmark measures, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .processes import BenchError

VERSION = 1
BATCHES = (1, 4, 16, 64, 512)  # 1 is generation
BASE = "base"  # the run whose logits the others are compared with


@dataclass(frozen=True)
class Speed:
    model: str
    threads: int
    bytes_per_token: int
    bandwidth: float  # bytes a second
    rates: dict[str, dict[str, list[float]]]  # tokens a second, by batch, program and sample
    plugin_log: list[str]

    def best(self, batch: int, program: str) -> float | None:
        """The fastest sample under any of the program's settings."""
        rates = self.rates[str(batch)]
        return max((max(rates[key]) for key in rates if key.startswith(program)), default=None)


@dataclass(frozen=True)
class Accuracy:
    model: str
    tokens: int
    yardstick: str  # the path of llama.cpp that the plug-in is held against
    divergence: dict[str, float]  # from the base, by program
    perplexity: dict[str, float]


@dataclass(frozen=True)
class Load:
    model: str
    seconds: dict[str, float]  # by program
    peak_bytes: dict[str, int]
    packed_bytes: dict[str, int]


@dataclass
class Results:
    setup: dict[str, str]  # what must stay the same for figures to belong together
    speed: dict[str, Speed] = field(default_factory=dict)  # by speed_key
    accuracy: dict[str, Accuracy] = field(default_factory=dict)  # by model
    load: dict[str, Load] = field(default_factory=dict)
    f16: dict[str, Accuracy] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".new")
        partial.write_text(json.dumps({"version": VERSION} | asdict(self), indent=1) + "\n")
        partial.replace(path)


def speed_key(model: object, threads: int) -> str:
    return f"{model}/{threads}"


def read(path: Path) -> Results:
    try:
        stored: dict[str, Any] = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise ValueError(f"its version is {stored['version']}")
        return Results(
            dict(stored["setup"]),
            {key: Speed(**value) for key, value in stored["speed"].items()},
            {key: Accuracy(**value) for key, value in stored["accuracy"].items()},
            {key: Load(**value) for key, value in stored["load"].items()},
            {key: Accuracy(**value) for key, value in stored["f16"].items()},
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchError(f"{path} does not hold this benchmark's results: {error!r}") from None


def resume(path: Path, setup: dict[str, str]) -> Results:
    results = read(path) if path.exists() else Results(setup)
    changed = [key for key in results.setup | setup if results.setup.get(key) != setup.get(key)]
    if changed:
        raise BenchError(
            f"{path} was measured with other settings ({', '.join(changed)}): "
            "delete it, or name another file"
        )
    return results
