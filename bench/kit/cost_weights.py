"""Has opscope-fit fit the cost model to the races' trials, and writes its table of weights."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .programs import last_words, require_success
from .results import Json, Results

TOO_FEW_TRIALS = 1  # opscope-fit's exit status
ENTRY = re.compile(r'^    /\* .* \*/\n    \{"(\w+)", .*\n', re.MULTILINE)
TABLE = """/* The weights of the cost model's terms. The GPU kit writes this file. */
#include "gen/cuda/cost_model.h"

// clang-format off
const cuda_cost_weights_t cuda_cost_weights[] = {{
{entries}    {{NULL, {{{ones}}}}}}};
// clang-format on
"""


def fit(results: Results, program: Path) -> dict[str, Json]:
    """opscope-fit's report for each architecture that has enough trials."""
    races = results.races()
    searches = [search for race in races for search in race["report"]["searches"]]
    machine = next(race["machine"] for race in races if "machine" in race)
    fits = {}
    for arch in sorted({search["arch"] for search in searches}):
        trials = {
            "arch": arch,
            "multiprocessors": machine["multiprocessors"],
            "searches": [search for search in searches if search["arch"] == arch],
        }
        with tempfile.NamedTemporaryFile("w") as file:
            print(json.dumps(trials), file=file, flush=True)
            done = subprocess.run([program, file.name], capture_output=True, text=True)
        if done.returncode == TOO_FEW_TRIALS:
            print(f"The weights for {arch} stay as they are: {last_words(done)}")
        else:
            fits[arch] = json.loads(require_success(done).stdout)
    return fits


def with_entry(table: str, arch: str, weights: Sequence[float], remark: str) -> str:
    """The table's source, with these weights in place of any that the architecture had."""
    entries = {match[1]: match[0] for match in ENTRY.finditer(table)}
    listed = ", ".join(f"{weight:.3g}" for weight in weights)
    entries[arch] = f'    /* {remark} */\n    {{"{arch}", {{{listed}}}}},\n'
    ones = ", ".join("1" * len(weights))
    return TABLE.format(entries="".join(entries[name] for name in sorted(entries)), ones=ones)
