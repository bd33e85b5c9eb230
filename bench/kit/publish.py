"""Puts a GPU's results into the source tree: the page of speeds, the simulator's fixtures, and the
cost model's weights."""

import argparse
import math
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from llama.pages import with_part

from . import cost_weights, tables
from . import results as results_file
from .results import FIXTURES_FILE, KitError, is_simulator

PAGE = "docs/reference/gpu-performance.md"
COST_WEIGHTS = "gen/cuda/cost_weights.c"
FIXTURES = "tests/bench/fixtures"
INTRODUCTION = """# GPU performance

[The GPU kit](../internals/gpu-kit.md) measured these speeds and wrote this page.
Its own page gives the method and the targets.

"""


def publish(folder: Path, source: Path, fit_program: Path) -> None:
    """Nothing is written until all of it is known."""
    results = results_file.read(folder)
    if results.simulated or is_simulator(results.card):
        raise KitError(f"{folder} is from the simulator, whose times say nothing of a GPU")
    part = tables.render(results)
    texts = {PAGE: INTRODUCTION + with_part((source / PAGE).read_text("utf-8"), part)}
    for arch, fit in cost_weights.fit(results, fit_program).items():
        before, after = (f"{math.expm1(fit[name]):.0%}" for name in ("unweighted_error", "error"))
        remark = f"{results.card}: {fit['trials']} trials, typically {after} off"
        print(f"{remark}, and {before} with weights of 1. {fit['left_out']} were left out.")
        table = texts.get(COST_WEIGHTS) or (source / COST_WEIGHTS).read_text("utf-8")
        texts[COST_WEIGHTS] = cost_weights.with_entry(table, arch, fit["weights"], remark)
    for name, text in texts.items():
        (source / name).write_text(text, "utf-8")
        print(f"Wrote {name}.")
    if (folder / FIXTURES_FILE).exists():
        name = f"{FIXTURES}/{re.sub('[^a-z0-9]+', '-', results.card.lower()).strip('-')}.npz"
        shutil.copyfile(folder / FIXTURES_FILE, source / name)
        print(f"Wrote {name}.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make gpu-kit-publish", description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS")
    parser.add_argument("--source", type=Path, required=True, metavar="DIR")
    parser.add_argument("--fit", type=Path, required=True, metavar="OPSCOPE_FIT")
    options = parser.parse_args(argv)
    try:
        publish(options.results, options.source, options.fit.resolve())
    except (KitError, OSError) as error:
        print(f"gpu-kit-publish: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
