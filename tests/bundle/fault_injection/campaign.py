"""Kills runs of opscope-gen at random moments, and races writers; see docs/reference/trust.md."""

import argparse
import errno
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from sandbox import TARGETS, Sandbox, build_shim, wait_for_exit
from support.helpers import snapshot

# Most of a run's time is spent compiling, so the clock alone would seldom find the other three.
MOMENTS = ("by the clock", "cache", "by the clock", "staging", "publication")
VICTIMS = ("the process", "the process", "its group", "every process")


def phases(sandbox):
    """Where in its work the last run was at each of its file calls."""
    names, has_swapped = [], False
    for call in sandbox.calls():
        has_swapped |= call.lstrip("!") == f"move {sandbox.bundle}"
        is_staged = f"{sandbox.out}/.opscope-partial-" in call
        if str(sandbox.cache) in call:
            names.append("cache" if call.lstrip("!").split()[0] not in ("open", "read") else "")
        elif has_swapped:
            names.append("publication")
        else:
            names.append("staging" if is_staged else "")
    return names


def choose_call(call_phases, moment, rng):
    """Of the publication, a third go to its first few calls, which are the swap."""
    call_numbers = [i + 1 for i, phase in enumerate(call_phases) if phase == moment]
    return rng.choice(
        call_numbers[:10] if moment == "publication" and rng.random() < 1 / 3 else call_numbers
    )


class RandomKills:
    def __init__(self, folder, shim, targets, seed):
        self.sandboxes = {name: Sandbox(Path(folder, name), shim, name) for name in targets}
        self.rng, self.dry_runs, self.counts = random.Random(seed), {}, Counter()

    @staticmethod
    def outputs(sandbox):
        return ("--lock", sandbox.lock, "--markdown", sandbox.out / "report.md")

    @staticmethod
    def prepare(sandbox, is_cold):
        sandbox.change_weights()
        if is_cold:
            sandbox.remove_cache_and_lock()

    def dry_run(self, sandbox, is_cold, nfs):
        """How long such a run takes, and its calls."""
        if not sandbox.bundle.exists():
            sandbox.generate(*self.outputs(sandbox))
        key = (sandbox.target, is_cold, nfs)
        if key not in self.dry_runs:
            self.prepare(sandbox, is_cold)
            start = time.monotonic()
            sandbox.generate(*self.outputs(sandbox), nfs=nfs)
            self.dry_runs[key] = (time.monotonic() - start, phases(sandbox))
        return self.dry_runs[key]

    def kill_run(self, sandbox, is_cold, nfs, moment, victim):
        """Returns whether the run was there to be killed. If not, later delays are shorter."""
        seconds, call_phases = self.dry_run(sandbox, is_cold, nfs)
        self.prepare(sandbox, is_cold)
        self.before = snapshot(sandbox.bundle)
        fault = {"nfs": nfs, "alone": int(victim == "every process")}
        if moment != "by the clock":
            fault["from"] = choose_call(call_phases, moment, self.rng)
            fault["signal"] = signal.SIGKILL * (1 if victim == "the process" else -1)
        process = sandbox.start(*self.outputs(sandbox), **fault)
        if moment == "by the clock":
            delay = self.rng.uniform(0, seconds)
            try:
                process.wait(delay)
                self.dry_runs[sandbox.target, is_cold, nfs] = (delay, call_phases)
            except subprocess.TimeoutExpired:
                (os.kill if victim == "the process" else os.killpg)(process.pid, signal.SIGKILL)
        status, stderr = wait_for_exit(process)
        assert status in (0, -signal.SIGKILL), stderr
        return status != 0

    def inspect(self, sandbox, nfs, victim):
        if not sandbox.bundle.exists():
            assert nfs
            assert victim == "every process"
            assert snapshot(next(sandbox.out.glob(".*/old"))) == self.before
            self.counts["then: the earlier bundle lay aside"] += 1
        elif snapshot(sandbox.bundle) == self.before:
            self.counts["then: the earlier bundle stood"] += 1
        else:
            sandbox.assert_bundle_correct()
            self.counts["then: the new bundle stood"] += 1
        assert not sandbox.lock.exists() or json.loads(sandbox.lock.read_text())["tensors"]
        assert (sandbox.out / "report.md").read_text().endswith("\n")
        sandbox.assert_cache_intact()
        leftovers = sandbox.leftovers()
        assert victim == "every process" or not any(path.is_dir() for path in leftovers), leftovers
        for kind in {"folder" if path.is_dir() else "file" for path in leftovers}:
            self.counts[f"then: a scratch {kind} awaited the next run"] += 1

    def kill_one(self, number):
        sandbox = list(self.sandboxes.values())[number % len(self.sandboxes)]
        is_cold, nfs = self.rng.random() < 0.5, int(self.rng.random() < 0.25)
        moment, victim = MOMENTS[number % len(MOMENTS)], self.rng.choice(VICTIMS)
        while not self.kill_run(sandbox, is_cold, nfs, moment, victim):
            self.counts["ended too soon, and drawn again"] += 1
        reached = moment if moment == "by the clock" else phases(sandbox)[-1] or "another call"
        self.inspect(sandbox, nfs, victim)
        sandbox.generate(*self.outputs(sandbox), nfs=nfs)
        sandbox.assert_bundle_correct()
        assert not sandbox.leftovers(), sandbox.leftovers()
        self.counts.update(
            (
                "killed",
                f"target: {sandbox.target}",
                f"cache: {'cold' if is_cold else 'warm'}",
                f"file system: {'as NFS' if nfs else 'local'}",
                f"moment: {reached}",
                f"victim: {victim}",
            )
        )


def race_on_a_cache(sandbox, *arguments, **fault):
    """Eight writers start on an empty cache. Returns their bundles."""
    sandbox.remove_cache_and_lock()
    sandbox.change_weights()
    bundles = [sandbox.folder / f"writer{i}" for i in range(8)]
    writers = [sandbox.start(*arguments, "-o", bundle, **fault) for bundle in bundles]
    for status, stderr in [wait_for_exit(writer) for writer in writers]:
        assert status == 0, stderr
        assert all("will not be cached" in line for line in stderr.splitlines()), stderr
        assert fault.get("error") or not stderr
    sandbox.assert_cache_intact()
    return bundles


def race_on_a_folder(sandbox, **fault):
    sandbox.change_weights()
    for status, stderr in [
        wait_for_exit(writer) for writer in [sandbox.start(**fault) for _ in range(8)]
    ]:
        assert status == 0, stderr
    sandbox.assert_bundle_correct()
    assert not sandbox.leftovers(), sandbox.leftovers()


def fault_settings(sandbox):
    """Every other round has no errors. In the rest, one call in ten on the cache fails."""
    errors = itertools.cycle((errno.EBUSY, errno.ENOENT, errno.ESTALE))
    for nfs in itertools.cycle((0, 1)):
        yield {"nfs": nfs}
        yield {"nfs": nfs, "paths": f"{sandbox.cache}*", "odds": 10, "error": next(errors)}


def races(sandbox, rounds):
    counts = Counter()
    for _, fault in zip(range(rounds), fault_settings(sandbox), strict=False):
        bundles = race_on_a_cache(sandbox, **fault)
        counts.update({"races on a cache": 1, "errors injected": len(sandbox.injected())})
        for bundle in bundles:
            sandbox.assert_bundle_correct(bundle)
        for nfs in (0, 1):
            race_on_a_folder(sandbox, nfs=nfs)
            counts["races on a folder"] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=20, help="of races")
    parser.add_argument("--targets", default=",".join(TARGETS))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MESA_SHADER_CACHE_DIR"] = folder
        shim = build_shim(folder)
        kills = RandomKills(folder, shim, options.targets.split(","), options.seed)
        for number in range(options.kills):
            kills.kill_one(number)
        print(*(f"{count:5} {what}" for what, count in sorted(kills.counts.items())), sep="\n")
        sys.stdout.flush()
        counts = races(Sandbox(Path(folder, "races"), shim), options.rounds)
        print(*(f"{count:5} {what}" for what, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
