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

from sandbox import TARGETS, Scene, build_shim, finish
from support.helpers import snapshot

# Most of a run's time is spent compiling, so the clock alone would seldom find the other three.
MOMENTS = ("by the clock", "cache", "by the clock", "staging", "publication")
VICTIMS = ("the process", "the process", "its group", "every process")


def phases(scene):
    """Where in its work the last run was at each of its file calls."""
    found, has_swapped = [], False
    for call in scene.calls():
        has_swapped |= call.lstrip("!") == f"move {scene.bundle}"
        is_staged = f"{scene.out}/.opscope-partial-" in call
        if str(scene.cache) in call:
            found.append("cache" if call.lstrip("!").split()[0] not in ("open", "read") else "")
        elif has_swapped:
            found.append("publication")
        else:
            found.append("staging" if is_staged else "")
    return found


def choose_call(scene_phases, moment, dice):
    """Of the publication, a third go to its first few calls, which are the swap."""
    places = [i + 1 for i, phase in enumerate(scene_phases) if phase == moment]
    return dice.choice(places[:10] if moment == "publication" and dice.random() < 1 / 3 else places)


class Kills:
    def __init__(self, folder, shim, targets, seed):
        self.scenes = {name: Scene(Path(folder, name), shim, name) for name in targets}
        self.dice, self.rehearsals, self.counts = random.Random(seed), {}, Counter()

    @staticmethod
    def outputs(scene):
        return ("--lock", scene.lock, "--markdown", scene.out / "report.md")

    @staticmethod
    def prepare(scene, is_cold):
        scene.change_weights()
        if is_cold:
            scene.forget()

    def rehearse(self, scene, is_cold, nfs):
        """How long such a run takes, and its calls."""
        if not scene.bundle.exists():
            scene.generate(*self.outputs(scene))
        key = (scene.target, is_cold, nfs)
        if key not in self.rehearsals:
            self.prepare(scene, is_cold)
            start = time.monotonic()
            scene.generate(*self.outputs(scene), nfs=nfs)
            self.rehearsals[key] = (time.monotonic() - start, phases(scene))
        return self.rehearsals[key]

    def strike(self, scene, is_cold, nfs, moment, victim):
        """Returns whether the run was there to be killed. If not, later delays are shorter."""
        seconds, rehearsed = self.rehearse(scene, is_cold, nfs)
        self.prepare(scene, is_cold)
        self.before = snapshot(scene.bundle)
        mishap = {"nfs": nfs, "alone": int(victim == "every process")}
        if moment != "by the clock":
            mishap["from"] = choose_call(rehearsed, moment, self.dice)
            mishap["signal"] = signal.SIGKILL * (1 if victim == "the process" else -1)
        process = scene.start(*self.outputs(scene), **mishap)
        if moment == "by the clock":
            delay = self.dice.uniform(0, seconds)
            try:
                process.wait(delay)
                self.rehearsals[scene.target, is_cold, nfs] = (delay, rehearsed)
            except subprocess.TimeoutExpired:
                (os.kill if victim == "the process" else os.killpg)(process.pid, signal.SIGKILL)
        status, complaint = finish(process)
        assert status in (0, -signal.SIGKILL), complaint
        return status != 0

    def inspect(self, scene, nfs, victim):
        if not scene.bundle.exists():
            assert nfs
            assert victim == "every process"
            assert snapshot(next(scene.out.glob(".*/old"))) == self.before
            self.counts["then: the earlier bundle lay aside"] += 1
        elif snapshot(scene.bundle) == self.before:
            self.counts["then: the earlier bundle stood"] += 1
        else:
            scene.assert_right()
            self.counts["then: the new bundle stood"] += 1
        assert not scene.lock.exists() or json.loads(scene.lock.read_text())["tensors"]
        assert (scene.out / "report.md").read_text().endswith("\n")
        scene.assert_entries_whole()
        litter = scene.litter()
        assert victim == "every process" or not any(path.is_dir() for path in litter), litter
        for kind in {"folder" if path.is_dir() else "file" for path in litter}:
            self.counts[f"then: a scratch {kind} awaited the next run"] += 1

    def kill_one(self, number):
        scene = list(self.scenes.values())[number % len(self.scenes)]
        is_cold, nfs = self.dice.random() < 0.5, int(self.dice.random() < 0.25)
        moment, victim = MOMENTS[number % len(MOMENTS)], self.dice.choice(VICTIMS)
        while not self.strike(scene, is_cold, nfs, moment, victim):
            self.counts["ended too soon, and drawn again"] += 1
        reached = moment if moment == "by the clock" else phases(scene)[-1] or "another call"
        self.inspect(scene, nfs, victim)
        scene.generate(*self.outputs(scene), nfs=nfs)
        scene.assert_right()
        assert not scene.litter(), scene.litter()
        self.counts.update(
            (
                "killed",
                f"target: {scene.target}",
                f"cache: {'cold' if is_cold else 'warm'}",
                f"file system: {'as NFS' if nfs else 'local'}",
                f"moment: {reached}",
                f"victim: {victim}",
            )
        )


def race_on_a_cache(scene, *arguments, **mishap):
    """Eight writers start on an empty cache. Returns their bundles."""
    scene.forget()
    scene.change_weights()
    bundles = [scene.folder / f"racer{i}" for i in range(8)]
    racers = [scene.start(*arguments, "-o", bundle, **mishap) for bundle in bundles]
    for status, complaint in [finish(racer) for racer in racers]:
        assert status == 0, complaint
        assert all("will not be cached" in line for line in complaint.splitlines()), complaint
        assert mishap.get("error") or not complaint
    scene.assert_entries_whole()
    return bundles


def race_on_a_folder(scene, **mishap):
    scene.change_weights()
    for status, complaint in [finish(racer) for racer in [scene.start(**mishap) for _ in range(8)]]:
        assert status == 0, complaint
    scene.assert_right()
    assert not scene.litter(), scene.litter()


def troubles(scene):
    """Every other round is calm. In the rest, one call in ten on the cache fails."""
    errors = itertools.cycle((errno.EBUSY, errno.ENOENT, errno.ESTALE))
    for nfs in itertools.cycle((0, 1)):
        yield {"nfs": nfs}
        yield {"nfs": nfs, "paths": f"{scene.cache}*", "odds": 10, "error": next(errors)}


def races(scene, rounds):
    counts = Counter()
    for _, mishap in zip(range(rounds), troubles(scene), strict=False):
        bundles = race_on_a_cache(scene, **mishap)
        counts.update({"races on a cache": 1, "errors injected": len(scene.spoiled())})
        for bundle in bundles:
            scene.assert_right(bundle)
        for nfs in (0, 1):
            race_on_a_folder(scene, nfs=nfs)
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
        kills = Kills(folder, shim, options.targets.split(","), options.seed)
        for number in range(options.kills):
            kills.kill_one(number)
        print(*(f"{count:5} {what}" for what, count in sorted(kills.counts.items())), sep="\n")
        sys.stdout.flush()
        counts = races(Scene(Path(folder, "races"), shim), options.rounds)
        print(*(f"{count:5} {what}" for what, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main()
