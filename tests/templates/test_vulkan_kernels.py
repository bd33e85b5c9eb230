"""Runs the cases of tests/templates/vulkan/ under the validation layers."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.helpers import BUILD, SEED, TESTS_ALL, report, run
from support.lavapipe import lavapipe, needs_newer, needs_vulkan, newer_lavapipe, silent
from support.tiers import ABSENT_HARDWARE

pytestmark = needs_vulkan
SUBGROUP_SIZES = (4, 8, 16) if platform.machine() == "x86_64" else (4, 4, 4)
SHARED_CASES = [
    "every_pair_of_axes",
    "every_family_at_k_16384",
    "large_tiles",
    "calls_are_cut_to_fit",
]
# The newer lavapipe takes seconds over each matrix kernel, so by default only a sample is run:
# two of this many shares, which the seed picks.
MATRIX_CASES = {"every_pair_of_axes_on_matrices": 24, "matrices_at_k_16384": 2}
if TESTS_ALL:
    MATRIX_CASES = dict.fromkeys([*MATRIX_CASES, "large_tiles_on_matrices"], 2)
# These cases have a share for each method (a mainloop and an operand type), coopmat last.
RANGES, DETAILS = "within_the_callers_ranges", "details_of_checkpoints"
NON_COOPMAT_METHODS, METHODS = 4, 6


def run_case(program, case, settings, *share):
    output = silent(run(BUILD / program, case, *share, env=settings)).stdout
    assert f"[       OK ] {case}" in output
    return output


def side_by_side(function, count):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, range(count)))


@pytest.mark.full
@pytest.mark.parametrize("case", SHARED_CASES)
def test_at_each_subgroup_size(case):
    # The cover's kernels run so briefly that the driver would not win back optimizing them.
    tuning = {"GALLIVM_PERF": "nopt"} if case == "every_pair_of_axes" else {}

    def run_share(share):
        return run_case("vulkan-tests", case, lavapipe(SUBGROUP_SIZES[share]) | tuning, share, 3)

    for size, output in zip(SUBGROUP_SIZES, side_by_side(run_share, 3), strict=True):
        assert f"subgroups of {size}\n" in output


@pytest.mark.full
@pytest.mark.parametrize(
    "case", ["known_answers", "spaces_are_never_empty", "only_f16_matrices_have_inexact_sums"]
)
def test_once(case):
    run_case("vulkan-tests", case, lavapipe())


@needs_newer
@pytest.mark.parametrize(("case", "shares"), MATRIX_CASES.items())
def test_cooperative_matrices(case, shares):
    def run_share(i):
        run_case("vulkan-tests-newer", case, newer_lavapipe(), (2 * SEED + i) % shares, shares)

    side_by_side(run_share, 2)


@pytest.mark.parametrize(
    "case",
    [
        "only_documented_features_are_enabled",
        "tensors_share_blocks",
        "readback_prefers_cached_memory",
        "timing_rotates_through_copies",
    ],
)
def test_host(case):
    run_case("vulkan-host-tests", case, lavapipe())


@needs_newer
def test_only_documented_matrix_features_are_enabled():
    run_case("vulkan-host-tests", "only_documented_features_are_enabled", newer_lavapipe())


@pytest.mark.full
@pytest.mark.parametrize("case", [RANGES, DETAILS])
def test_each_non_coopmat_method(case):
    side_by_side(
        lambda i: run_case("vulkan-tests", case, lavapipe(), i, METHODS), NON_COOPMAT_METHODS
    )


@needs_newer
@pytest.mark.parametrize("case", [RANGES, DETAILS])
def test_each_coopmat_method(case):
    def run_method(number):
        run_case(
            "vulkan-tests-newer", case, newer_lavapipe(), NON_COOPMAT_METHODS + number, METHODS
        )

    side_by_side(run_method, METHODS - NON_COOPMAT_METHODS)


@pytest.mark.parametrize(
    ("method", "index", "limit"),
    [
        (0, "first_k + i", "launch.k - 1"),
        (1, "token", "launch.m - 1"),
        (0, "first_channel() + 4 * index", "launch.n - 1"),
    ],
)
def test_overread_is_reported(method, index, limit):
    """Without any one of these clamps, a kernel still gives the right answers."""
    settings = {**lavapipe(), "PLANT_OLD": f"min({index}, {limit})", "PLANT_NEW": index}
    done = run(BUILD / "vulkan-tests", RANGES, method, METHODS, env=settings, status=1)
    assert "went past the end of a buffer" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("method", "old", "new"),
    [
        (0, "k / max(SUPER_BLOCK_K, 1) *", "0 *"),
        (0, "super_block_at + 2 * STRIP_N", "super_block_at"),
        (1, "header_word(HEADER_LUT_ENTRIES + k)", "k"),
    ],
)
def test_a_misread_detail_is_reported(method, old, new):
    settings = {**lavapipe(), "PLANT_OLD": old, "PLANT_NEW": new}
    done = run(BUILD / "vulkan-tests", DETAILS, method, METHODS, env=settings, status=1)
    assert "Y[" in done.stdout + done.stderr


@pytest.mark.parametrize("case", ["every_pair_of_axes", "large_tiles", "known_answers"])
def test_on_a_gpu(case):
    devices = report("gen", "--target", "vulkan", "--device", "list")["devices"]
    if not devices or devices[0]["software"] or "dot" not in devices[0]["architectures"]:
        pytest.skip(ABSENT_HARDWARE + "there is no Vulkan GPU with packed dot products")
    run_case("vulkan-tests", case, os.environ)
