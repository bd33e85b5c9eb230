"""The programs with --target vulkan, on lavapipe and with no device."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.gpus import kernels
from support.helpers import (
    BUILD,
    SOURCE,
    data,
    error,
    gaussian,
    product,
    read_bin,
    report,
    run,
    tool,
    write_bin,
)
from support.lavapipe import (
    ONE_KERNEL,
    UNVERIFIED,
    lavapipe,
    needs_newer,
    needs_vulkan,
    newer_lavapipe,
    no_driver,
    silent,
)

pytestmark = needs_vulkan
TRAINED = ["g2p_enc_w_hh", "lora_delta", "silero_weight_ih", "z80_fc1"]
UNTRIED_F32 = (*ONE_KERNEL, *UNVERIFIED, "--format", "f32", "--arch", "core")


def generate(*arguments, program="gen", env):
    return json.loads(
        silent(tool(program, *arguments, "-o", "w.opscope", "--json", env=env)).stdout
    )


def multiply(x, *arguments, env):
    np.save("x.npy", x)
    silent(tool("run", "w.opscope", "--input", "x.npy", "-o", "y.npy", *arguments, env=env))
    return np.load("y.npy")


def decode():
    tool("run", "w.opscope", "--decode", "decoded.npy", env=lavapipe())
    return np.load("decoded.npy")


@pytest.mark.full
@pytest.mark.parametrize("name", TRAINED)
def test_trained_weights_agree_with_numpy(name):
    path = data(f"weights/{name}.bin")
    weights = read_bin(path)
    (tensor,) = generate("--tensor", path, *ONE_KERNEL, env=lavapipe())["tensors"]
    (kernel,) = tensor["kernels"]
    assert (kernel["verified"], kernel["timing"], kernel["rejected"]) == ("device", "measured", 0)
    assert kernel["device"].endswith("software rendering")
    decoded, x = decode(), gaussian(45, weights.shape[1], seed=1)
    assert error(decoded, weights) == pytest.approx(tensor["weight_error"], rel=1e-3, abs=1e-7)
    y = multiply(x, env=lavapipe())
    assert error(y, product(x, decoded)) < 1e-5
    assert error(y, product(x, weights)) < 0.02


@pytest.mark.full
def test_weights_past_the_buffer_range():
    weights, x = gaussian(8209, 4096), gaussian(2, 4096, seed=1)
    path = write_bin("w.bin", weights)
    generate("--tensor", path, *UNTRIED_F32, env=no_driver())
    assert Path("w.opscope/weights.opw").stat().st_size > 128 << 20
    np.testing.assert_allclose(multiply(x, env=lavapipe()), product(x, weights), atol=1e-3)


def test_batch_past_the_workgroup_limit():
    weights, x = gaussian(3, 5), gaussian(70000, 5, seed=1)
    path = write_bin("w.bin", weights)
    generate("--tensor", path, *UNTRIED_F32, env=no_driver())
    np.testing.assert_allclose(multiply(x, env=lavapipe()), product(x, weights), atol=1e-5)


@pytest.mark.full
def test_tuning_selftests_and_the_cache():
    write_bin("w.bin", gaussian(70, 300))
    options = ("--tensor", "w.bin", "--target", "cpu,spirv", "--batch", "1", "--effort", "quick")
    options += ("--arch", "dot", "--activations", "int8")
    first = generate(*options, env=lavapipe())
    cpu, kernel = kernels(first)
    assert (cpu["target"], kernel["target"], kernel["arch"]) == ("cpu", "vulkan", "dot")
    assert (kernel["tried"], kernel["rejected"]) == (3, 0)
    assert kernel["microseconds"] > 0
    assert {test["instruction"]: test["outcome"] for test in first["gates"]} == {
        "subgroup-shuffle": "passed",
        "packed-dot": "passed",
        "matrix.f16": "not applicable",
        "matrix.int8": "not applicable",
        "per-lane-matrix": "not applicable",
    }
    again = generate(*options, env=lavapipe())
    assert again["bundle"]["was_up_to_date"]
    assert again["compiled"] == 0

    on_vulkan = ("w.opscope", "--target", "vulkan")
    assert "1 plan verified" in silent(tool("run", *on_vulkan, "--verify", env=lavapipe(4))).stdout
    (timed,) = kernels(report("run", *on_vulkan, "--bench", "--batch", "3", env=lavapipe()))
    assert timed["microseconds"] > 0
    assert timed["device"].endswith("software rendering")


def test_with_no_device():
    weights = gaussian(40, 100)
    options = ("--tensor", write_bin("w.bin", weights), *ONE_KERNEL)
    refusal = tool("gen", *options, env=no_driver(), status=3).stderr
    assert "mesa-vulkan-drivers" in refusal
    assert "--require-verified none" in refusal
    assert not Path("w.opscope").exists()
    done = tool("gen", *options, *UNVERIFIED, "--json", env=no_driver())
    assert "neither verified nor tuned" in done.stderr
    made = kernels(json.loads(done.stdout))
    assert [kernel["arch"] for kernel in made] == ["dot", "core"]
    for kernel in made:
        assert (kernel["verified"], kernel["timing"]) == ("none", "estimated")
        assert kernel["microseconds"] is None
        assert kernel["output_error"] is None
    assert "never run" in tool("gen", *options, *UNVERIFIED, env=no_driver()).stdout
    tool("gen", *options, env=no_driver(), status=3)  # though the bundle is up to date
    for how in ("any", "device"):
        refused = tool("gen", *options, "--require-verified", how, env=no_driver(), status=3)
        assert "cannot be verified" in refused.stderr
    assert "no driver" in tool("run", "w.opscope", "--verify", env=no_driver(), status=3).stderr
    assert "2 plans verified" in silent(tool("run", "w.opscope", "--verify", env=lavapipe())).stdout

    sources = sorted(Path("w.opscope/src").glob("*.comp"))
    assert len(sources) >= 4
    for source in sources:
        run("spirv-val", "--target-env", "vulkan1.1", source.with_suffix(".spv"))
    run("glslangValidator", "--target-env", "vulkan1.1", sources[0])
    for module in Path("w.opscope/src").glob("core-*.spv"):
        needs = [
            line for line in run("spirv-dis", module).stdout.splitlines() if "Capability" in line
        ]
        assert [line.split()[-1] for line in needs] == ["Shader"]

    (kernel,) = kernels(generate(*options, "--arch", "core", env=lavapipe()))
    assert (kernel["verified"], kernel["cache"]) == ("device", "miss")


def test_devices_are_listed_and_chosen():
    (found,) = report("gen", "--target", "vulkan", "--device", "list", env=lavapipe())["devices"]
    assert (found["number"], found["software"]) == (0, True)
    assert found["architectures"][-3:] == ["dot", "subgroup", "core"]
    assert f"vulkan 0  {found['name']}" in tool("gen", "--device", "list", env=lavapipe()).stdout
    assert report("gen", "--target", "vulkan", "--device", "list", env=no_driver())["devices"] == []
    options = ("--tensor", write_bin("w.bin", gaussian(4, 4)), *ONE_KERNEL, "--device", "1")
    assert "no Vulkan device 1" in tool("gen", *options, env=lavapipe(), status=3).stderr


@needs_newer
def test_matrices_from_file_to_product():
    weights, x = gaussian(40, 100), gaussian(17, 100, seed=1).astype(np.float16)
    options = ("--tensor", write_bin("w.bin", weights), "--target", "vulkan", "--io-type", "f16")
    options += ("--format", "f16", "--batch", "1", "--time-limit", "0")
    made = generate(*options, program="gen-newer", env=newer_lavapipe())
    assert [test["outcome"] for test in made["gates"]] == ["passed"] * 4 + ["not applicable"]
    assert (kernels(made)[0]["arch"], kernels(made)[0]["rejected"]) == ("matrix_int8", 0)

    # Software is slow at matrices, so only a search with no device chooses them.
    write_bin("w.bin", weights := gaussian(520, 100))
    options += (*UNVERIFIED, "--arch", "matrix", "--batch", "512")
    made = generate(*options, program="gen-newer", env=no_driver())
    assert kernels(made)[0]["kernel"].startswith("matrix.f16")
    assert error(multiply(x, env=newer_lavapipe()), product(x, weights)) < 1e-3


@pytest.mark.full
def test_the_gpu_kit():
    if not (BUILD / "opscope-kit").exists():
        pytest.skip("the GPU kit is built only with the CUDA target")
    options = ("--target", "vulkan", "--family", "f16", "--share", "1/2")
    result = report("kit", *options, env=lavapipe())
    assert (result["passed"], result["verified"], result["formats"]["tried"]) == (True, "device", 1)
    tool("kit", *options, env=no_driver(), status=3)


FLUSHING = """
vec2 flushing_unpack(uint pair) {
    const vec2 values = unpackHalf2x16(pair);
    return mix(values, vec2(0), lessThan(abs(values), vec2(1.0 / (1 << 14))));
}
#define unpackHalf2x16 flushing_unpack
"""


@pytest.mark.full
@pytest.mark.parametrize(("name", "size"), [("int8-g32", 2e-3), ("mx-e2m1", 1), ("f16", 5e-5)])
def test_a_driver_may_flush_f16_subnormals(name, size):
    Path("templates/glsl").mkdir(parents=True)
    numbers = (SOURCE / "templates/glsl/numbers.glsl").read_text()
    Path("templates/glsl/numbers.glsl").write_text(FLUSHING + numbers)
    write_bin("w.bin", size * gaussian(32, 128))
    options = ("--format", name, "--io-type", "f16", "--template-dir", "templates")
    (kernel,) = kernels(report("gen", "--tensor", "w.bin", *ONE_KERNEL, *options, env=lavapipe()))
    assert (kernel["verified"], kernel["rejected"]) == ("device", 0)


@needs_newer
def test_a_default_bundle_asks_only_for_what_it_uses():
    write_bin("w.bin", gaussian(32, 128))
    made = tool("gen-newer", "--tensor", "w.bin", *ONE_KERNEL, env=newer_lavapipe())
    assert "matrix_int8" in made.stdout
    assert "1 plan verified" in tool("run", "w.opscope", "--verify", env=lavapipe()).stdout
