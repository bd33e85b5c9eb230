"""A results folder, which is all the state that one stage leaves for the next."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

VERSION = 1
RESULTS_FILE, FIXTURES_FILE, LOG_FILE = "results.json", "fixtures.npz", "log.txt"

Json = dict[str, Any]
Status = Literal["passed", "failed", "unavailable", "pending"]


class KitError(Exception):
    """A failure whose message is all that the user needs."""


class UnavailableError(KitError):
    """This machine lacks a program or a device."""


class OutOfTimeError(KitError):
    """A deadline cut the work off."""


def is_simulator(card: str) -> bool:
    """The simulator keeps this name even while it poses as a GPU."""
    return card.startswith("PTX simulator")


@dataclass
class Outcome:
    status: Status = "pending"
    reason: str = "not begun"
    seconds: float = 0
    build: str = ""  # a digest of the opscope-gen that ran
    details: Json = field(default_factory=dict)


@dataclass
class Results:
    card: str
    simulated: bool
    tasks: dict[str, Outcome] = field(default_factory=dict)

    def named(self, status: Status) -> list[str]:
        return [name for name, outcome in self.tasks.items() if outcome.status == status]

    def races(self) -> list[Json]:
        """The details of each cell that was tuned."""
        return [outcome.details for outcome in self.tasks.values() if "times" in outcome.details]

    @property
    def label(self) -> str:
        return f"{self.card}, simulated" if self.simulated else self.card

    @property
    def passed(self) -> bool:
        return len(self.named("passed")) == len(self.tasks) > 0

    def save(self, folder: Path) -> None:
        summary = {"version": VERSION, "passed": self.passed, "pending": self.named("pending")}
        partial = folder / f"{RESULTS_FILE}.new"
        partial.write_text(json.dumps(summary | asdict(self), indent=1) + "\n")
        partial.replace(folder / RESULTS_FILE)


def read(folder: Path) -> Results:
    path = folder / RESULTS_FILE
    try:
        stored = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise ValueError(f"its version is {stored['version']}")
        tasks = {name: Outcome(**outcome) for name, outcome in stored["tasks"].items()}
        return Results(stored["card"], stored["simulated"], tasks)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise KitError(f"{path} does not hold the GPU kit's results: {error!r}") from None


def resume(folder: Path, card: str) -> Results:
    if not (folder / RESULTS_FILE).exists():
        return Results(card, is_simulator(card))
    results = read(folder)
    if results.card != card:
        raise KitError(f"{folder} is from {results.card}, and this is {card}; name another folder")
    return results
