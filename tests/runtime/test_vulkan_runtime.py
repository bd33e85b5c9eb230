"""The example, run on its own Vulkan device; then the same with a caller's mistakes."""

import os
import shlex

import numpy as np
import pytest
from support.gpus import configured
from support.helpers import SOURCE, gaussian, run, tool, write_bin
from support.lavapipe import (
    ONE_KERNEL,
    UNVERIFIED,
    complaints,
    lavapipe,
    needs_vulkan,
    no_driver,
    silent,
)

pytestmark = needs_vulkan
WEIGHTS = gaussian(41, 1003)
# Each stands between the example and these functions.
WRAPPERS = {
    "caller_mistakes": (
        "opscope_bind",
        "opscope_unbind",
        "opscope_matmul",
        "opscope_vulkan_features",
        "malloc",
        "calloc",
    ),
    "lesser_device": (
        "vkEnumerateDeviceExtensionProperties",
        "vkGetPhysicalDeviceFeatures2",
        "vkCreateDevice",
    ),
}


def link(folder, architectures, wrapper):
    bundle = folder / "model.opscope"
    options = (
        *ONE_KERNEL,
        *UNVERIFIED,
        "--format",
        "f32",
        "--arch",
        architectures,
        "--cache-dir",
        folder / "cache",
    )
    tool(
        "gen",
        "--tensor",
        write_bin(folder / "w.bin", WEIGHTS),
        *options,
        "-o",
        bundle,
        env=no_driver(),
    )
    settings = {**os.environ, "PKG_CONFIG_PATH": str(bundle / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "opscope-model", env=settings).stdout
    flags = shlex.split(f"{configured('VULKAN_CFLAGS')} {flags} -lvulkan")
    run("cc", SOURCE / "examples/vulkan.c", *flags, "-o", folder / "example")
    wraps = [f"-Wl,--wrap={name}" for name in WRAPPERS[wrapper]]
    sources = (SOURCE / "examples/vulkan.c", SOURCE / f"tests/runtime/{wrapper}.c")
    run("cc", *sources, *wraps, *flags, "-o", folder / "wrapped")
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return link(tmp_path_factory.mktemp("linked"), "dot", "caller_mistakes")


def start(built, program, mistake="", **options):
    settings = {**lavapipe(), "MISTAKE": mistake}
    return run(built / program, built / "model.opscope/weights.opw", env=settings, **options)


def assert_right(done):
    sums = np.array(silent(done).stdout.split(), float)
    np.testing.assert_allclose(sums, WEIGHTS.sum(1, dtype=np.float64), atol=1e-3)


def test_example(built):
    assert_right(start(built, "example"))
    needed = run("readelf", "-d", built / "model.opscope/lib/libopscope.so").stdout
    assert "vulkan" not in needed
    assert "stdc++" not in needed


def test_bare_device_gets_the_fallback(tmp_path):
    link(tmp_path, "dot,core", "lesser_device")
    weights = tmp_path / "model.opscope/weights.opw"
    for lacks in ("extensions", "features"):
        assert_right(run(tmp_path / "wrapped", weights, env={**lavapipe(), "LACKS": lacks}))


def test_recording_does_not_allocate(built):
    assert_right(start(built, "wrapped"))
    assert "libopscope allocated" in start(built, "wrapped", "watching bind", status=1).stderr


def test_an_empty_batch_records_nothing(built):
    silent(start(built, "wrapped", "no rows"))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("no context", "must be an opscope_vulkan_context"),
        ("no features", "need OPSCOPE_VULKAN_SUBGROUPS"),
        ("false push descriptors", "not created with VK_KHR_push_descriptor"),
        ("no command buffer", "must be a VkCommandBuffer"),
        ("no pool", "give a descriptor_pool"),
        ("odd offset", "aligned to their elements"),
    ],
)
def test_mistake_is_named(built, mistake, message):
    assert message in start(built, "wrapped", mistake, status=1).stderr


@pytest.mark.parametrize(("mistake", "word"), [("no unbind", "VUID"), ("no barrier", "HAZARD")])
def test_layers_are_listening(built, mistake, word):
    assert any(word in line for line in complaints(start(built, "wrapped", mistake)))


def test_tensors_in_one_block_keep_their_own_weights():
    tensors = [f"--tensor={write_bin(f'{i}.bin', gaussian(20, 70, seed=i))}" for i in range(3)]
    options = (*ONE_KERNEL, "--format", "int8", "--arch", "core", "-o", "three.opscope")
    tool("gen", *tensors, *options, *UNVERIFIED, env=no_driver())
    silent(tool("run", "three.opscope", "--verify", env=lavapipe()))
