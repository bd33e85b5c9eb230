"""Runs the programs, and reads and writes their files."""

import json
import os
import platform
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.tiers import ABSENT_DATA, ABSENT_HARDWARE

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OPSCOPE_BUILD", SOURCE / "build"))
DATA = Path(os.environ.get("OPSCOPE_TEST_DATA", SOURCE.parent / "shared" / "data"))
SANITIZED = "\nSANITIZERS = -f" in (BUILD / "Makefile").read_text()
TESTS_ALL = bool(os.environ.get("OPSCOPE_TEST_ALL"))  # or a sample of each long sweep
SEED = int(os.environ.get("OPSCOPE_TEST_SEED", "0"))  # picks that sample; see tiers.py

TABLE_VERSION = 4

# One verified kernel and no search, for tests that are not about tuning.
BRIEF = ("--batch", "4", "--time-limit", "0")
HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()
needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason=ABSENT_HARDWARE + "a CPU with AVX2")
needs_x86_64 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason=ABSENT_HARDWARE + "an x86-64 CPU"
)


def sample_of(items, stride, seed=SEED):
    """One item in `stride`, so that `stride` consecutive seeds take each once."""
    return list(items)[seed % stride :: stride]


def swept(items, stride):
    """The items of a long sweep that this run takes."""
    return list(items) if TESTS_ALL else sample_of(items, stride)


def run(*command, status=0, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stderr + done.stdout
    return done


def tool(name, *arguments, **options):
    return run(BUILD / f"opscope-{name}", *arguments, **options)


def report(name, *arguments, **options):
    return json.loads(tool(name, *arguments, "--json", **options).stdout)


def data(name):
    if not DATA.is_dir():
        pytest.skip(f"{ABSENT_DATA}the trained weights and format samples are not at {DATA}")
    return DATA / name


def read_bin(path):
    rows, cols = struct.unpack("<II", Path(path).read_bytes()[:8])
    return np.fromfile(path, "<f4", offset=8).reshape(rows, cols)


def write_bin(path, weights):
    Path(path).write_bytes(struct.pack("<II", *weights.shape) + weights.astype("<f4").tobytes())
    return path


def gaussian(rows, cols, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, cols)).astype(np.float32)


def error(got, wanted):
    wanted = np.asarray(wanted, np.float64)
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def product(x, weights):
    return x.astype(np.float64) @ weights.astype(np.float64).T


def generate(weights, *arguments):
    """Writes w.opscope, and returns the report's tensor."""
    np.save("w.npy", weights)
    return report("gen", "--tensor", "w.npy", *BRIEF, *arguments)["tensors"][0]


def probe(weights, *arguments):
    np.save("w.npy", weights)
    return report("probe", "w.npy", *arguments)["tensors"][0]


def multiply(x, *arguments, bundle="w.opscope", **options):
    np.save("x.npy", x)
    tool("run", bundle, "--input", "x.npy", "--output", "y.npy", *arguments, **options)
    return np.load("y.npy")


def decode(*arguments, bundle="w.opscope"):
    tool("run", bundle, "--decode", "decoded.npy", *arguments)
    return np.load("decoded.npy")


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
