"""A folder in which opscope-gen runs with injected faults, and what must hold there afterwards."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
from support.helpers import BUILD, product, run, snapshot, tool, write_bin

TARGETS = {
    "cpu": (),
    "cuda": ("--target", "cuda", "--arch", "sm_80"),
    "vulkan": ("--target", "vulkan", "--arch", "core"),
}
TINY = ("--format", "int8", "--io-type", "f32", "--batch", "1", "--threads", "1")


def build_shim(folder):
    shim = Path(folder, "shim.so").resolve()
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", shim, Path(__file__).with_name("shim.c"))
    return shim


def integer_matrix(rows, seed):
    """int8 holds them exactly, as weights or as inputs."""
    values = np.random.default_rng(seed).integers(-127, 128, (rows, 32))
    values[:, 0] = 127
    return values.astype(np.float32)


def live_processes(leader):
    """The names of the live processes that a run has started, and its own, by process id."""
    names = {}
    for path in Path("/proc").glob("[0-9]*"):
        try:
            if os.getsid(int(path.name)) != leader:
                continue
            name, _, rest = (path / "stat").read_text().partition("(")[2].rpartition(") ")
        except OSError:
            continue
        if rest[0] not in "ZX":
            names[int(path.name)] = name
    return names


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return outcome


def wait_for_exit(process):
    """Returns its exit status and standard error, once it has left no process."""
    stderr = process.communicate(timeout=300)[1]
    wait_until(lambda: not live_processes(process.pid))
    return process.returncode, stderr


class Sandbox:
    """What the programs write is all under disk/: cache/, out/, and tmp/, which is TMPDIR."""

    def __init__(self, folder, shim, target="cpu"):
        self.folder, self.shim, self.target, self.seed = Path(folder).resolve(), shim, target, 0
        self.disk, self.log = self.folder / "disk", self.folder / "calls"
        self.cache, self.out, self.tmp = (self.disk / name for name in ("cache", "out", "tmp"))
        self.bundle, self.lock = self.out / "w.opscope", self.out / "w.lock"
        self.out.mkdir(parents=True, exist_ok=True)
        self.tmp.mkdir(exist_ok=True)
        self.launched = []
        self.change_weights()

    def change_weights(self):
        self.seed += 1
        self.weights = integer_matrix(8, self.seed)
        write_bin(self.folder / "w.bin", self.weights)

    def remove_cache_and_lock(self):
        shutil.rmtree(self.cache, ignore_errors=True)
        self.lock.unlink(missing_ok=True)

    def launch(self, *command, env=None, **fault):
        """`fault` has the shim's variables, in lower case and without their prefix."""
        settings = {"paths": f"{self.disk}/*", "log": self.log, **fault}
        environment = os.environ | {
            "OPSCOPE_CACHE_DIR": self.cache,
            "TMPDIR": self.tmp,
            "LD_PRELOAD": self.shim,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            **{f"FAULT_{key.upper()}": value for key, value in settings.items()},
            **(env or {}),
        }
        self.log.write_text("")
        process = subprocess.Popen(
            [str(word) for word in command],
            env={key: str(value) for key, value in environment.items()},
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.launched.append(process)
        return process

    def command(self, *arguments):
        options = (*TINY, *TARGETS[self.target], "--time-limit", "0", "-q", "-o", self.bundle)
        return (BUILD / "opscope-gen", "--tensor", "w.bin", *options, *arguments)

    def start(self, *arguments, **fault):
        return self.launch(*self.command(*arguments), **fault)

    def generate(self, *arguments, status=0, **fault):
        ended, stderr = wait_for_exit(self.start(*arguments, **fault))
        assert ended == status, (ended, stderr)
        return stderr

    def calls(self):
        return self.log.read_text().splitlines()

    def injected(self):
        return [call[1:] for call in self.calls() if call.startswith("!")]

    def leftovers(self):
        kept = {"w.opscope", "w.lock", "report.md", "y.npy"}
        paths = [path for path in self.out.iterdir() if path.name not in kept]
        paths += [path for path in self.cache.glob("*/*") if len(path.name) != 32]
        return [*paths, *self.bundle.rglob(".*"), *self.cache.glob(".*"), *self.tmp.iterdir()]

    def assert_bundle_correct(self, bundle=None):
        """It has all its files and no others, and gives NumPy's product for the present weights."""
        bundle, x = bundle or self.bundle, integer_matrix(5, 0)
        listed = json.loads((bundle / "manifest.json").read_text())["files"]
        assert snapshot(bundle).keys() == {*listed, "manifest.json"}
        np.save(self.folder / "x.npy", x)
        tool("run", bundle, "--input", "x.npy", "--output", "y.npy", cwd=self.folder)
        np.testing.assert_allclose(np.load(self.folder / "y.npy"), product(x, self.weights), atol=1)

    def assert_cache_intact(self):
        command = ("cache", "prune", "--dry-run", "--json", "--cache-dir", self.folder / "copy")
        shutil.rmtree(self.folder / "copy", ignore_errors=True)
        if self.cache.exists():  # a copy, since opening a cache sweeps it
            shutil.copytree(self.cache, self.folder / "copy")
            assert json.loads(tool(*command).stdout)["removed"]["count"] == 0
