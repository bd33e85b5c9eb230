"""Which Vulkan device and queue run kernels, and for how long at a time, on mock GPUs."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.gpus import configured, kernels
from support.helpers import SOURCE, error, gaussian, multiply, product, report, run, tool, write_bin
from support.lavapipe import ONE_KERNEL, UNVERIFIED, lavapipe, needs_vulkan, no_driver, silent

pytestmark = needs_vulkan
COMPUTE_ONLY_FAMILY = 2
DOT = ("--tensor", "w.bin", *ONE_KERNEL, "--arch", "dot", "--activations", "int8")


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    library = tmp_path_factory.mktemp("mock") / "libvulkan.so.1"
    flags = ("-shared", "-fPIC", "-D_GNU_SOURCE", f"-Wl,-soname,{library.name}")
    flags += (*shlex.split(configured("VULKAN_CFLAGS")),)
    run("cc", *flags, "-o", library, SOURCE / "tests/device/mock_gpu.c")
    return library


@pytest.fixture
def mock(loader):
    """Gives the environment for some devices, each of which is lavapipe under another manifest."""
    write_bin("w.bin", gaussian(32, 128))

    def with_devices(kinds, **settings):
        usual = lavapipe()
        original = usual["VK_ICD_FILENAMES"].split(":")[-1]
        manifests = [shutil.copy(original, f"./driver{i}.json") for i in range(len(kinds))]
        return usual | {
            "VK_ICD_FILENAMES": ":".join(manifests),
            "LD_PRELOAD": str(loader),
            "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
            "REAL_LOADER": run("cc", "-print-file-name=libvulkan.so.1").stdout.strip(),
            "MOCK_DEVICES": kinds,
            **settings,
        }

    return with_devices


@pytest.mark.full
def test_software_verifies_what_the_gpu_lacks_but_does_not_choose_it(mock):
    (ranked,) = kernels(report("gen", *DOT, *UNVERIFIED, env=no_driver()))
    (kernel,) = kernels(json.loads(silent(tool("gen", *DOT, "--json", env=mock("ls"))).stdout))
    assert (kernel["verified"], kernel["timing"]) == ("emulator", "estimated")
    assert kernel["kernel"] == ranked["kernel"]
    assert 0 < kernel["output_error"] < 0.02
    (exported,) = report("cache", "export", env=mock("ls"))["plans"]
    assert exported["verified"] == "emulator"
    refused = tool("gen", *DOT, "--require-verified", "device", env=mock("ls"), status=3)
    assert "Lesser GPU cannot run them" in refused.stderr
    (timed,) = kernels(report("gen", *DOT, "--device", "1", env=mock("ls")))
    assert (timed["verified"], timed["timing"], timed["cache"]) == ("device", "measured", "miss")


def test_software_rejects_a_wrong_kernel_for_the_gpu(mock):
    source = (SOURCE / "templates/glsl/launch.glsl").read_text()
    Path("templates/glsl").mkdir(parents=True)
    Path("templates/glsl/launch.glsl").write_text(source.replace("min(token, launch.m - 1)", "0"))
    done = tool("gen", *DOT, "--template-dir", "templates", env=mock("ls"), status=1)
    assert "were rejected; the last because Y[1]" in done.stderr
    assert not Path("w.opscope").exists()


def test_another_gpu_tunes_what_the_first_lacks(mock):
    done = tool("gen", *DOT, "--arch", "core", "--json", env=mock("lsg"))
    assert [
        (kernel["arch"], kernel["device"], kernel["verified"], kernel["timing"])
        for kernel in kernels(json.loads(done.stdout))
    ] == [
        ("dot", "Greater GPU", "device", "measured"),
        ("core", "Lesser GPU", "device", "measured"),
    ]
    assert "go to device 1, Greater GPU" in done.stderr


def test_what_nothing_can_run_ships_only_when_asked(mock):
    for command in (("gen", *DOT, "-o", "made"), ("cache", "export", "-o", "exported")):
        refused = tool(*command, env=mock("l"), status=3).stderr
        assert "Lesser GPU cannot run them" in refused
        assert "--require-verified none" in refused
        assert not Path(command[-1]).exists()
        made = tool(*command, *UNVERIFIED, "--json", env=mock("l"))
        assert '"verified": "none"' in made.stdout
    assert report("cache", "verify", env=mock("l"))["verified"]["none"] == 1
    assert report("cache", "key", "--target", "vulkan", env=no_driver())["key"]


def submissions():
    """Those since the last look, as an array of their seconds."""
    families, seconds = np.loadtxt("submissions", ndmin=2).T
    Path("submissions").unlink()
    assert set(families) == {COMPUTE_ONLY_FAMILY}
    return seconds


@pytest.mark.full
def test_long_calls_are_submitted_in_short_parts(mock):
    """A call of the untuned kernel is far longer than the watchdog allows."""
    slow = mock("s", MOCK_LOG=str(Path("submissions").resolve()))
    weights, x = gaussian(600, 512), gaussian(300, 512, seed=1)
    options = ("--tensor", write_bin("w.bin", weights), *ONE_KERNEL, "--format", "f32")
    done = silent(tool("gen", *options, "--arch", "core", "--batch", "300", "--json", env=slow))
    (kernel,) = kernels(json.loads(done.stdout))
    assert kernel["rejected"] == 0
    assert kernel["reference_microseconds"] > 0
    tuning = submissions()
    assert tuning.max() < 0.5 < 4 < tuning.sum()

    for action in (("--verify",), ("--bench", "--batch", "1,2000")):
        silent(tool("run", "w.opscope", *action, env=slow))
        assert 0 < submissions().max() < 0.5
    assert error(multiply(x, env=slow), product(x, weights)) < 1e-5
    assert np.count_nonzero(submissions()) > 1


def test_a_model_pass_of_many_short_calls_is_submitted_in_short_parts(mock):
    np.savez("many.npz", **{f"layer{i}": gaussian(64, 512, seed=i) for i in range(24)})
    options = ("--tensor", "many.npz", *ONE_KERNEL, "--format", "f32", "--arch", "core")
    tool("gen", *options, *UNVERIFIED, env=no_driver())
    slow = mock("s", MOCK_LOG=str(Path("submissions").resolve()))
    (sweep,) = report("run", "many.opscope", "--bench", "--batch", "8", env=slow)["sweeps"]
    assert sweep["milliseconds"] > 0
    assert submissions().max() < 0.5
