"""The mutation pass, which docs/internals/verification.md describes. `make mutation` runs it."""

import argparse
import hashlib
import json
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import tomllib
from kernel_specs import KERNEL_SPECS
from kernel_under_test import KernelUnderTest
from mutants import mutants_of, read, shuffled
from support.helpers import BUILD

SURVIVORS = Path(__file__).with_name("survivors.toml")
UNCOUNTED = ("invalid", "inert")  # it does not compile; it changes no kernel's code
MAY_REORDER = ("rounding", "missed")  # kinds of survivor


def explanations():
    """By a mutant's name, its kind of survivor."""
    kinds = tomllib.loads(SURVIVORS.read_text())
    return {name: kind for kind, reasons in kinds.items() for name in reasons}


def failure_of(record, explained):
    """Why this record fails the pass, or None."""
    if record["outcome"] in ("rejected", *UNCOUNTED):
        return None
    if record["outcome"] == "changed":
        return "verification accepts it, and it changes results"
    if record["mutant"] not in explained:
        return f"{SURVIVORS.name} does not explain it"
    if record["outcome"] == "reordered" and explained[record["mutant"]] not in MAY_REORDER:
        return "its outputs are not identical, as its explanation requires"
    return None


def try_mutant(mutant, kernels, seed):
    """On the first kernel, in a seeded order, whose code it changes."""
    record = {"mutant": mutant.name, "kind": mutant.kind, "outcome": "inert"}
    order = shuffled(kernels, seed, lambda kernel: f"{mutant.name} {kernel.spec}")
    for kernel in sorted(order, key=lambda kernel: kernel.is_newer):  # that lavapipe loads slowly
        effect = kernel.effect_of(mutant)
        if effect == "invalid":
            return record | {"outcome": effect}
        if effect == "live":
            outcome, detail = kernel.evaluate(mutant)
            label = f"{kernel.spec} {kernel.name}"
            return record | {"outcome": outcome, "kernel": label, "detail": detail}
    return record


class Journal:
    """A line for each mutant, so that a pass can resume until opscope-gen or this code changes."""

    def __init__(self, folder, target, seed):
        files = [BUILD / "opscope-gen", *sorted(Path(__file__).parent.glob("*.[chp]*"))]
        stamp = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
        self.path = folder / f"{target}-{seed}-{stamp[:12]}.jsonl"
        self.path.touch()
        lines = self.path.read_text().splitlines()
        self.records = {record["mutant"]: record for record in map(json.loads, lines)}

    def add(self, record):
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        print(f"{record['outcome']:9} {record['mutant']}", file=sys.stderr)
        return record


def quota(template):
    return 2 + read(template).count("\n") // 30


def run_target(target, options):
    kernels = [
        KernelUnderTest(target, spec, options.work / target / str(i), options.work / "cache")
        for i, spec in enumerate(KERNEL_SPECS[target])
    ]
    journal = Journal(options.work, target, options.seed)
    for template in sorted({name for kernel in kernels for name in kernel.templates}):
        left = quota(template)
        chosen = (m for m in mutants_of(template, options.seed) if options.only in m.name)
        for mutant in islice(chosen, 4 * left):
            record = journal.records.get(mutant.name) or journal.add(
                try_mutant(mutant, kernels, options.seed)
            )
            yield record
            left -= record["outcome"] not in UNCOUNTED
            if not left:
                break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=KERNEL_SPECS, action="append", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="mutants with this text in their names")
    parser.add_argument("--work", type=Path, default=BUILD / "mutation-work")
    options = parser.parse_args()
    options.work = options.work.resolve()
    os.environ["MESA_SHADER_CACHE_DIR"] = str(options.work)
    explained, failures = explanations(), 0
    for target in options.target or KERNEL_SPECS:
        counts = Counter()
        for record in run_target(target, options):
            outcome, failure = record["outcome"], failure_of(record, explained)
            if failure:
                failures += 1
                print(
                    f"{record['mutant']}\n  in {record['kernel']}\n  {failure}. {record['detail']}"
                )
            survives = outcome in ("identical", "reordered")
            counts[explained.get(record["mutant"], "unexplained") if survives else outcome] += 1
        counted = counts.total() - sum(counts[outcome] for outcome in UNCOUNTED)
        print(f"{target}: {counted} mutants; {dict(counts.most_common())}", flush=True)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
