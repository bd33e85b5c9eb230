"""Programs that link a CUDA bundle, run through the simulator."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from support.gpus import ONE_KERNEL, STAND_IN, configured, driver, needs_cuda
from support.helpers import BRIEF, SOURCE, gaussian, run, tool, write_bin

pytestmark = needs_cuda
WEIGHTS = gaussian(40, 1003)  # rows that must be realigned, and long enough to split
SUMS = WEIGHTS.astype(np.float16).astype(np.float64).sum(1)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with a bundle, the example and cuda_caller."""
    folder = tmp_path_factory.mktemp("linked")
    bundle = folder / "model.opscope"
    options = (*ONE_KERNEL, "--format", "f16", "--io-type", "f32", "--cache-dir", folder / "cache")
    weights = write_bin(folder / "w.bin", WEIGHTS)
    tool("gen", "--tensor", weights, *options, "-o", bundle, env=driver(STAND_IN))
    settings = {**os.environ, "PKG_CONFIG_PATH": str(bundle / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "opscope-model", env=settings).stdout
    flags = shlex.split(f"{configured('CUDA_CFLAGS')} {flags}")
    run("cc", SOURCE / "examples/cuda.c", *flags, "-o", folder / "example")
    run(
        "cc",
        SOURCE / "tests/runtime/cuda_caller.c",
        *flags,
        STAND_IN / "libcuda.so.1",
        "-o",
        folder / "caller",
    )
    return folder


def numbers(done):
    return np.array(done.stdout.split(), float)


def example(built, **options):
    return run(built / "example", built / "model.opscope/weights.opw", **options)


@pytest.mark.parametrize("device", ["sm_80", "sm_89", "sm_120"])
def test_example(built, device):
    done = example(built, env=driver(STAND_IN, PTXSIM_DEVICES=device))
    np.testing.assert_allclose(numbers(done), SUMS, atol=1e-3)


def test_example_without_a_driver_gets_a_clean_error(built):
    assert "cuda" not in run("ldd", built / "example").stdout
    # Where a real driver is installed, it is left with no device.
    done = example(built, status=1, env=driver("", CUDA_VISIBLE_DEVICES=""))
    assert done.stderr.startswith(("there is no CUDA driver", "the CUDA driver finds no device"))


@pytest.mark.parametrize(
    ("settings", "causes"),
    [
        ({"PTXSIM_DEVICES": "sm_75"}, ("need sm_80 or later", "is sm_75")),
        (
            {"PTXSIM_DEVICES": "sm_80", "PTXSIM_DRIVER_VERSION": "11080"},
            ("a driver for CUDA 1", "is for CUDA 11.8"),
        ),
    ],
)
def test_old_devices_and_drivers_are_refused(built, settings, causes):
    message = example(built, status=1, env=driver(STAND_IN, **settings)).stderr
    assert all(cause in message for cause in causes)


@pytest.mark.parametrize(
    ("scenario", "calls"), [("capture", [2]), ("threads", [1, 1, 1]), ("empty", [0])]
)
def test_calls(built, scenario, calls):
    settings = driver(STAND_IN, PTXSIM_DEVICES="sm_86")
    done = run(built / "caller", built / "model.opscope", scenario, env=settings)
    np.testing.assert_allclose(numbers(done), np.outer(calls, SUMS).ravel(), atol=2e-3)


def test_a_cpu_bundle_is_refused(built):
    tool("gen", "--tensor", write_bin(Path("w.bin"), WEIGHTS), *BRIEF)
    done = run(built / "caller", "w.opscope", "empty", status=1, env=driver(STAND_IN))
    assert "generate it with --target cuda" in done.stderr
