"""bf16 activations: when they are chosen, what they compute, and the avx512-bf16 architecture."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.gpus import needs_cuda
from support.helpers import (
    BRIEF,
    decode,
    error,
    gaussian,
    generate,
    multiply,
    needs_x86_64,
    product,
    report,
    run,
    tool,
)
from support.lavapipe import lavapipe, needs_vulkan
from support.tiers import ABSENT_HARDWARE

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
needs_avx512_bf16 = pytest.mark.skipif(
    not {"avx512_vnni", "avx512_bf16", "avx512vbmi", "gfni"} <= FLAGS,
    reason=ABSENT_HARDWARE + "a CPU with AVX-512 BF16, VBMI and GFNI",
)


def rounded(values):
    return values.astype(ml_dtypes.bfloat16).astype(np.float32)


WEIGHTS = rounded(gaussian(40, 200))
X = gaussian(37, 200, seed=1)


def sources(arch):
    names = (path.name for path in Path("w.opscope/src").iterdir())
    return [name for name in names if re.match(rf"{arch}-(?!bf16-)", name)]


@pytest.mark.parametrize(
    ("options", "activations"),
    [
        (("--format", "bf16"), "bf16"),
        (("--format", "fp8-e4m3"), "bf16"),
        (("--format", "mx-e3m2"), "bf16"),
        (("--format", "sparse24-bf16"), "bf16"),
        (("--format", "bf16", "--max-error", "0"), "float"),
        (("--format", "bf16", "--max-error", "0.003"), "float"),
        (("--format", "f16"), "float"),
        (("--format", "int8"), "int8"),
    ],
)
def test_auto_takes_bf16_where_it_is_faster_and_fits(options, activations):
    np.save("w.npy", WEIGHTS)
    (tensor,) = report("gen", "w.npy", "--weights-only", *options)["tensors"]
    assert tensor["activations"] == activations


@pytest.mark.full
@pytest.mark.parametrize(("budget", "activations"), [(0.003, "bf16"), (0.001, "float")])
def test_calibration_measures_what_bf16_costs(budget, activations):
    np.save("calibration.npy", X)
    options = ("--format", "bf16", "--calibration", "calibration.npy", "--max-error", budget)
    tensor = generate(WEIGHTS, *options)
    assert tensor["activations"] == activations
    assert error(multiply(X), product(X, WEIGHTS)) <= budget


@needs_cuda
def test_auto_leaves_x_alone_on_a_gpu():
    tensor = generate(WEIGHTS, "--format", "bf16", "--target", "cpu,cuda", "--arch", "sm_80")
    assert {k["target"]: k["activations"] for k in tensor["kernels"]} == {
        "cpu": "bf16",
        "cuda": "float",
    }


@pytest.mark.parametrize("name", ["bf16", "f16", "mx-e4m3", "int4-g32z"])
def test_every_architecture_multiplies_x_as_numpy_rounds_it(name):
    tensor = generate(WEIGHTS, "--format", name, "--activations", "bf16")
    expected = product(rounded(X), decode())
    for arch in (tensor["kernels"][0]["arch"], "portable"):
        assert error(multiply(X, "--arch", arch), expected) < 1e-6


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "arch", "name", "io_type"),
    [
        pytest.param("cuda", "sm_75", "int4-g32", "f32", marks=needs_cuda),
        pytest.param("cuda", "sm_80", "f16", "f32", marks=needs_cuda),
        pytest.param("cuda", "sm_80", "fp8-e4m3", "f16", marks=needs_cuda),
        pytest.param("vulkan", "core", "bf16", "f32", marks=needs_vulkan),
        pytest.param("vulkan", "core", "int8", "f16", marks=needs_vulkan),
    ],
)
def test_gpus_multiply_x_as_numpy_rounds_it(target, arch, name, io_type):
    np.save("w.npy", WEIGHTS)
    options = ("--format", name, "--activations", "bf16", "--io-type", io_type, "--batch", "16")
    report("gen", "w.npy", *BRIEF, "--target", target, "--arch", arch, *options, env=lavapipe())
    x = X.astype(np.float16).astype(np.float32)
    y = multiply(x, env=lavapipe())
    assert error(y, product(rounded(x), decode())) < (1e-6 if io_type == "f32" else 4e-4)


@needs_cuda
def test_x_that_is_bf16_already_costs_a_gpu_nothing():
    options = ("--format", "bf16", "--target", "cuda", "--arch", "sm_80", "--io-type", "bf16")
    kernels = []
    for activations in ("float", "bf16"):
        generate(WEIGHTS, *options, "--activations", activations)
        kernels.append([path.name for path in Path("w.opscope/src").glob("*.cu")])
    assert kernels[0] == kernels[1] != []  # a name ends in its source's hash


def test_subnormal_weights_verify_though_they_may_be_flushed():
    weights = WEIGHTS.copy()
    weights[::3] = rounded(weights[::3] * 1e-39)
    np.save("calibration.npy", 1e4 * X)
    options = ("--format", "bf16", "--activations", "bf16", "--calibration", "calibration.npy")
    (kernel,) = generate(weights, *options, "--effort", "quick")["kernels"]
    assert (kernel["verified"], kernel["rejected"]) == ("device", 0)


@pytest.mark.full
@needs_avx512_bf16
@pytest.mark.parametrize(("name", "own_sources"), [("fp8-e4m3", 2), ("int8", 0)])
def test_a_default_bundle_has_avx512_plans_too(name, own_sources):
    """They share the sources that use nothing newer."""
    tensor = generate(WEIGHTS, "--format", name, "--batch", "1,64")
    assert {kernel["arch"] for kernel in tensor["kernels"]} == {"avx512-bf16"}
    assert (len(sources("avx512-bf16")), len(sources("avx512"))) == (2, own_sources)
    assert error(multiply(X, "--arch", "avx512"), multiply(X)) < 1e-6
    verified = report("run", "w.opscope", "--verify")["verified_architectures"]
    assert verified == ["avx512-bf16", "avx512", "portable"]


@pytest.mark.full
@needs_avx512_bf16
def test_an_exported_library_has_avx512_plans_too():
    np.save("w.npy", WEIGHTS)
    report("gen", "w.npy", "--format", "fp8-e4m3", "--batch", "1,64", "--effort", "quick")
    report("cache", "export", "-o", "library")
    table = Path("library/src/table.c").read_text()
    plans = re.findall(r'\.arch = "(.*)",(?:.|\n)*?\.largest_m = (\w+)', table)
    assert plans == [
        *((arch, m) for arch in ("avx512-bf16", "avx512") for m in ("1", "UINT64_MAX")),
        ("portable", "UINT64_MAX"),
    ]


@pytest.mark.full
@needs_x86_64
@pytest.mark.parametrize("arch", ["avx512", "avx512-bf16"])
def test_only_avx512_bf16_has_the_newer_instructions(arch):
    generate(WEIGHTS, "--format", "fp8-e4m3", "--arch", arch)
    code = run("objdump", "-d", "w.opscope/lib/libopscope-w.so").stdout
    newer = set(re.findall(r"vdpbf16ps|vperm(?:[it]2)?b\b", code))
    assert newer == ({"vdpbf16ps", "vpermi2b"} if arch == "avx512-bf16" else set())
    features = re.findall(r"\.features = (\d+)", Path("w.opscope/src/table.c").read_text())
    assert features == ["133", "5", "0"][arch == "avx512" :]


@pytest.mark.full
@needs_avx512_bf16
def test_a_lock_for_avx512_needs_that_arch_and_says_so():
    np.save("w.npy", WEIGHTS)
    locking = ("gen", "w.npy", *BRIEF, "--lock", "w.lock")
    tool(*locking, "--arch", "avx512")
    assert "see --target and --arch" in tool(*locking, "--locked", status=1).stderr
    tool(*locking, "--locked", "--arch", "avx512")
