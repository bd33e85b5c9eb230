"""Compares logits through llama-perplexity: with llama.cpp's own, or with unrounded ones."""

import math
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .models import Model
from .processes import BenchError, run
from .programs import DEFAULT, OURS, PLAIN, Program, buffer_bytes
from .results import BASE, Accuracy

CONTEXT = 512  # the second half of each chunk is scored
# Rounding alone can move SmolLM2's perplexity by 0.5% over 8 chunks, which is the target. Experts
# need many tokens too, since a few flipped routes make the mean.
CHUNKS = {"smollm2": 40, "llama1b": 1, "moe": 4}
ATTEMPTS = 3  # llama-perplexity sometimes exits before its last lines are written
NO_FLASH_ATTENTION = "no flash attention"


def figure(log: str, label: str) -> float:
    found = re.search(rf"{label}[ :=]+(\S+)", log)
    if not found:
        raise BenchError(f"llama-perplexity printed no '{label}'")
    if not math.isfinite(value := float(found[1])):
        raise BenchError(f"llama-perplexity's '{label}' is {found[1]}: the logits are not finite")
    return value


@dataclass(frozen=True)
class Scoring:
    folder: Path  # of the models
    programs: Sequence[Program]
    threads: int
    text: bytes
    is_quick: bool

    def program(self, name: str) -> Program:
        return next(program for program in self.programs if program.name == name)

    def score(self, program: Program, path: Path, flags: Sequence[str], last_line: str) -> str:
        command: list[str | Path] = [program.folder / "llama-perplexity", "-m", path]
        command += ["-t", str(self.threads), "-c", str(CONTEXT)]
        command += ["-b", str(CONTEXT), "--no-warmup", "--fit", "off", "--verbose", *flags]
        for _ in range(ATTEMPTS):
            log = run([*command, *program.perplexity_flags], program.variables)
            if last_line in log:
                program.check_log(log)
                return log
        ending = "\n".join(log.splitlines()[-4:])
        raise BenchError(f"llama-perplexity gave no result; is --text too short?\n{ending}")

    def yardstick(self, base_log: str) -> Program:
        plain = self.program(PLAIN)
        if buffer_bytes(base_log, "repack"):
            return plain
        # Nothing was repacked, so the plain path is the default path.
        return replace(plain, name=NO_FLASH_ATTENTION, perplexity_flags=("-fa", "off"))

    def measure(self, model: Model, from_f16: bool) -> Accuracy:
        """Takes as its base llama.cpp's default path, on the file or on its weights as F16."""
        default, path = self.program(DEFAULT), model.path(self.folder)
        chunks = math.ceil(CHUNKS[model.name] / (4 if self.is_quick else 1))
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            base_path = Path(scratch, "f16") if from_f16 else path
            if from_f16:
                run(
                    [
                        default.folder / "llama-quantize",
                        "--allow-requantize",
                        path,
                        base_path,
                        "F16",
                    ]
                )
            Path(scratch, "text").write_bytes(self.text)
            flags = ["-f", f"{scratch}/text", "--chunks", str(chunks)]
            flags += ["--kl-divergence-base", f"{scratch}/logits"]
            base = self.score(default, base_path, flags, "Final estimate")
            perplexity, divergence = {BASE: figure(base, "Final estimate: PPL")}, {}
            yardstick = default if from_f16 else self.yardstick(base)
            for program in [yardstick, *(p for p in self.programs if p.name in OURS)]:
                log = self.score(program, path, [*flags, "--kl-divergence"], "Maximum KLD")
                divergence[program.name] = figure(log, "Mean +KLD")
                perplexity[program.name] = figure(log, r"Mean PPL\(Q\)")
        tokens = int(figure(base, "calculating perplexity over")) * (CONTEXT // 2 - 1)
        return Accuracy(str(model), tokens, yardstick.name, divergence, perplexity)
