"""The Vulkan drivers that tests run on: the system's lavapipe, a newer one, and none."""

import os
import platform
from pathlib import Path

import pytest
from support.gpus import configured
from support.helpers import BUILD

IS_BUILT = "#define WITH_VULKAN 1" in (BUILD / "config.h").read_text()
NEWER = configured("NEWER_VULKAN")
DRIVER = f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
# One kernel, compiled and verified or else only compiled, for tests that are not about tuning.
ONE_KERNEL = ("--target", "vulkan", "--batch", "1", "--time-limit", "0")
UNVERIFIED = ("--require-verified", "none")  # which generating with no_driver() needs

needs_vulkan = pytest.mark.skipif(not IS_BUILT, reason="the Vulkan target was configured out")


def needs_newer(test):
    reason = "there is no newer glslang and lavapipe; scripts/setup.sh --full gets them"
    return pytest.mark.full(pytest.mark.skipif(not NEWER, reason=reason)(test))


def with_driver(manifest, **settings):
    """Under the validation layers."""
    return {
        **os.environ,
        "VK_ICD_FILENAMES": str(manifest),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        **settings,
    }


def lavapipe(subgroup_size=8):
    manifests = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    return with_driver(
        ":".join(map(str, manifests)),
        LP_NATIVE_VECTOR_WIDTH=str(32 * subgroup_size),
        VK_LAYER_ENABLES="VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    )


def newer_lavapipe(**settings):
    """Its layer needs its own libstdc++, and its matrices need subgroups of 8."""
    return with_driver(
        Path(NEWER, DRIVER),
        LD_LIBRARY_PATH=f"{NEWER}/lib",
        VK_LAYER_PATH=f"{NEWER}/share/vulkan/explicit_layer.d",
        LP_NATIVE_VECTOR_WIDTH="256",
        VK_KHRONOS_VALIDATION_VALIDATE_SYNC="true",
        **settings,
    )


def no_driver():
    return {**os.environ, "VK_ICD_FILENAMES": "absent.json"}


def complaints(done):
    """What the validation layers said."""
    lines = (done.stdout + done.stderr).splitlines()
    return [line for line in lines if "Validation Error" in line or "Validation Warning" in line]


def silent(done):
    assert not complaints(done)
    return done
