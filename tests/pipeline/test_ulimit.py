"""Under any limit on memory, a run gives its usual result or soon ends with a clear error."""

import json
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from support.helpers import BUILD, SANITIZED, gaussian, write_bin

pytestmark = pytest.mark.skipif(SANITIZED, reason="ASan's shadow memory is past any limit")

LIMITS = {"v": resource.RLIMIT_AS, "d": resource.RLIMIT_DATA}
PLENTY = 16384  # MiB
CPU_SECONDS = 30  # so that a run that spins is ended


def run_limited(option, megabytes, program, *arguments):
    """Its report, or None if it failed as it should."""

    def limit():
        resource.setrlimit(LIMITS[option], (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    command = [BUILD / f"opscope-{program}", *arguments, "--json", "-q"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, preexec_fn=limit
    )
    if done.returncode == 0:
        return json.loads(done.stdout)
    assert done.returncode in (3, 4), (megabytes, done.returncode, done.stderr)
    remedy = f"limited to {megabytes} MiB, which ulimit -{option} raises"
    assert remedy in done.stderr
    assert "error" in json.loads(done.stdout)
    return None


def bisect(least, attempt):
    """Closes in on the lowest limit that works, just under which the odd failures are."""
    fails, works = least, PLENTY
    assert not attempt(fails)
    while works - fails > 2:
        middle = min(2 * fails, (fails + works) // 2)
        fails, works = (fails, middle) if attempt(middle) else (middle, works)
    assert works < PLENTY


def forget():
    for folder in ("cache", "w.opscope"):
        shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.full
@pytest.mark.cold
@pytest.mark.parametrize("option", LIMITS)
def test_low_rank_is_the_same_at_every_limit(option):
    write_bin("w.bin", gaussian(300, 6) @ gaussian(6, 1100, seed=1))
    results = set()

    def attempt(megabytes):
        forget()
        report = run_limited(option, megabytes, "gen", "--tensor", "w.bin", "--weights-only")
        if report:
            assert report["tensors"][0]["format"] == "lowrank-6"
            results.add(Path("w.opscope/weights.opw").read_bytes())
        return report

    assert attempt(PLENTY)
    bisect(64, attempt)
    assert len(results) == 1


def test_a_probe_ends_at_every_limit():
    write_bin("w.bin", gaussian(200, 600))
    bisect(32, lambda megabytes: run_limited("v", megabytes, "probe", "w.bin"))


@pytest.mark.full
@pytest.mark.cold
def test_a_compiler_that_runs_out_is_no_crash_and_rejects_no_kernel():
    write_bin("w.bin", gaussian(20, 70))
    options = ("--tensor", "w.bin", "--format", "int8", "--batch", "1", "--time-limit", "0")

    def attempt(megabytes):
        forget()
        report = run_limited("v", megabytes, "gen", *options)
        assert not report or report["tensors"][0]["kernels"][0]["rejected"] == 0
        return report

    bisect(200, attempt)


def test_a_program_that_needs_no_blas_starts_in_little_memory():
    assert run_limited("v", 64, "cache", "list")
