"""Compares logits with those of llama.cpp's default path, through llama-perplexity."""

import math
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .models import SYNTHETIC, Model
from .processes import BenchError, run
from .programs import DEFAULT, OURS, PLAIN, Program, buffer_bytes
from .results import Accuracy

CONTEXT = 512  # the second half of each chunk is scored
NO_FLASH_ATTENTION = "no flash attention"


def figure(log: str, label: str) -> float:
    found = re.search(rf"{label}[ :=]+(\S+)", log)
    if not found:
        ending = "\n".join(log.splitlines()[-4:])
        raise BenchError(f"llama-perplexity printed no '{label}':\n{ending}")
    if not math.isfinite(value := float(found[1])):
        raise BenchError(f"llama-perplexity's '{label}' is {found[1]}: the logits are not finite")
    return value


def measure(
    model: Model, folder: Path, programs: Sequence[Program], threads: int, text: Path, chunks: int
) -> Accuracy:
    chunks = 1 if model.name in SYNTHETIC else chunks  # only a perplexity needs many tokens
    by_name = {program.name: program for program in programs}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:

        def score(program: Program, *flags: str) -> str:
            command: list[str | Path] = [program.folder / "llama-perplexity"]
            command += ["-m", model.path(folder), "-f", text, "-t", str(threads)]
            command += ["-c", str(CONTEXT), "-b", str(CONTEXT), "--chunks", str(chunks)]
            command += ["--kl-divergence-base", Path(scratch, "logits"), "--no-warmup"]
            command += ["--fit", "off", "--verbose", *program.perplexity_flags, *flags]
            log = run(command, program.variables)
            program.check_log(log)
            return log

        base = score(by_name[DEFAULT])
        perplexity = {DEFAULT: figure(base, "Final estimate: PPL")}
        tokens = int(figure(base, "calculating perplexity over")) * (CONTEXT // 2 - 1)
        yardstick = by_name[PLAIN]
        if not buffer_bytes(base, "repack"):  # then the plain path is the default path
            yardstick = replace(yardstick, name=NO_FLASH_ATTENTION, perplexity_flags=("-fa", "off"))
        divergence = {}
        for program in [yardstick, *(p for p in programs if p.name in OURS)]:
            log = score(program, "--kl-divergence")
            divergence[program.name] = figure(log, "Mean +KLD")
            perplexity[program.name] = figure(log, r"Mean PPL\(Q\)")
    return Accuracy(str(model), tokens, yardstick.name, divergence, perplexity)
