"""Runs the cases of tests/vulkan/kernels.c under the validation layers."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import BUILD, report, run
from lavapipe import lavapipe, needs_newer, needs_vulkan, newer_lavapipe, silent

pytestmark = needs_vulkan
SUBGROUP_SIZES = (4, 8, 16) if platform.machine() == "x86_64" else (4, 4, 4)
SHARED_CASES = [
    "every_pair_of_axes",
    "every_family_at_k_16384",
    "large_tiles",
    "calls_are_cut_to_fit",
]
# The newer lavapipe takes seconds over each matrix kernel, so by default only a sample is run.
MATRIX_CASES = {"every_pair_of_axes_on_matrices": 24, "matrices_at_k_16384": 2}
if os.environ.get("OPSCOPE_TEST_ALL"):
    MATRIX_CASES = dict.fromkeys([*MATRIX_CASES, "large_tiles_on_matrices"], 2)


def run_case(program, case, settings, *share):
    output = silent(run(BUILD / program, case, *share, env=settings)).stdout
    assert f"[       OK ] {case}" in output
    return output


def side_by_side(function, count):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, range(count)))


@pytest.mark.parametrize("case", SHARED_CASES)
def test_at_each_subgroup_size(case):
    def run_share(share):
        return run_case("vulkan-tests", case, lavapipe(SUBGROUP_SIZES[share]), share, 3)

    for size, output in zip(SUBGROUP_SIZES, side_by_side(run_share, 3), strict=True):
        assert f"subgroups of {size}\n" in output


@pytest.mark.parametrize("case", ["known_answers", "spaces_are_never_empty"])
def test_once(case):
    run_case("vulkan-tests", case, lavapipe())


@needs_newer
@pytest.mark.parametrize(("case", "shares"), MATRIX_CASES.items())
def test_cooperative_matrices(case, shares):
    side_by_side(lambda i: run_case("vulkan-tests-newer", case, newer_lavapipe(), i, shares), 2)


@pytest.mark.parametrize("case", ["every_pair_of_axes", "large_tiles", "known_answers"])
def test_on_a_gpu(case):
    devices = report("gen", "--target", "vulkan", "--device", "list")["devices"]
    if not devices or devices[0]["software"] or "dot" not in devices[0]["architectures"]:
        pytest.skip("there is no Vulkan GPU with packed dot products")
    run_case("vulkan-tests", case, os.environ)
