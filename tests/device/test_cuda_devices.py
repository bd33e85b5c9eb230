"""CUDA devices that differ from the reference GPUs: in their SMs, health or architecture."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.gpus import (
    ONE_KERNEL,
    POSING_AS_GPU,
    STAND_IN,
    build_altered_gpu,
    driver,
    kernels,
    needs_cuda,
)
from support.helpers import decode, error, gaussian, multiply, product, report, tool, write_bin

pytestmark = needs_cuda
OUT_OF_MEMORY, STUB_LIBRARY, DRIVER_MISMATCH = "2", "34", "803"
INT4 = ("--target", "cuda", "--format", "int4-g128", "--max-error", 1)


@pytest.fixture(scope="module")
def ailing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ailing")
    replaced = {
        "cuInit": "real_init",
        "cuModuleLoadData": "real_load",
        "cuLaunchKernelEx": "real_launch",
        "cuDeviceGetAttribute": "real_attribute",
    }
    build_altered_gpu(folder, "tests/device/ailing_gpu.c", replaced)
    return folder


def halves(m, k):
    return gaussian(m, k, seed=m).astype(np.float16).astype(np.float32)


@pytest.mark.parametrize("call", ["cuModuleLoadData", "cuLaunchKernelEx"])
def test_running_out_of_memory_is_no_fault_of_a_kernel(ailing, call):
    command = ("gen", write_bin("w.bin", gaussian(40, 200)), *ONE_KERNEL, "--json")
    full = driver(ailing, FAILING_CALL=call, FAILING_RESULT=OUT_OF_MEMORY)
    message = tool(*command, status=4, env=full).stderr
    assert "is out of memory" in message
    assert "rejected" not in message
    assert "will do without" not in message
    made = json.loads(tool(*command, env=driver(ailing)).stdout)
    assert kernels(made)[0]["rejected"] == 0


def test_a_broken_driver_is_not_taken_for_no_gpu(ailing):
    command = ("gen", write_bin("w.bin", gaussian(40, 200)), *ONE_KERNEL)
    broken = driver(ailing, FAILING_CALL="cuInit", FAILING_RESULT=DRIVER_MISMATCH)
    message = tool(*command, status=4, env=broken).stderr
    assert all(part in message for part in ("start the CUDA driver", "803", "--simulator-folder"))
    assert not Path("w.opscope").exists()
    stub = driver(ailing, FAILING_CALL="cuInit", FAILING_RESULT=STUB_LIBRARY)
    assert kernels(report(*command, env=stub))[0]["verified"] == "simulator"
    assert "803" in tool("run", "w.opscope", "--verify", status=4, env=broken).stderr


@pytest.mark.parametrize(("arch", "device"), [("sm_80", "sm_86"), ("sm_90a", "sm_90")])
def test_one_launch_fills_the_real_sms_and_repeats_to_the_bit(ailing, arch, device):
    weights = write_bin("w.bin", gaussian(200, 8192))
    made = report("gen", weights, *INT4, "--arch", arch, "--batch", 5, "--time-limit", 0)
    assert "-split" in kernels(made)[0]["kernel"]
    x = halves(5, 8192)
    for multiprocessors in (3, 11, 23):
        log = Path(f"launches{multiprocessors}")
        gpu = driver(ailing, PTXSIM_DEVICES=device, MULTIPROCESSORS=str(multiprocessors))
        y = multiply(x, env=gpu | {"LAUNCH_LOG": str(log)})
        ((blocks, overlaps),) = np.loadtxt(log, int, ndmin=2)
        assert blocks >= 7 / 8 * multiprocessors * -(-blocks // multiprocessors)
        assert overlaps == (arch == "sm_90a")
        assert error(y, product(x, decode())) < 5e-4
        assert np.array_equal(y, multiply(x, env=gpu | {"PTXSIM_REVERSE_BLOCKS": "1"}))


@pytest.mark.full
def test_hopper_races_wgmma_against_mma_by_default():
    hopper = driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_90")
    command = ("gen", write_bin("w.bin", gaussian(72, 256)), *INT4, "--batch", 16)
    done = tool(*command, "--effort", "quick", "--json", "--explain", env=hopper)
    made = json.loads(done.stdout)
    (kernel,) = kernels(made)
    assert (kernel["arch"], kernel["verified"], kernel["rejected"]) == ("sm_90a", "device", 0)
    assert [gate["outcome"] for gate in made["gates"]] == ["passed"] * 12
    tried = {trial["kernel"].split("-")[0] for trial in made["searches"][0]["candidates"]}
    assert {"wgmma.f16", "mma.f16"} <= tried


def test_an_sm_90a_bundle_has_sm_90_plans_for_later_gpus(monkeypatch):
    weights = write_bin("w.bin", gaussian(72, 200))
    made = report("gen", weights, *INT4, "--arch", "sm_90a", "--batch", 16, "--time-limit", 0)
    assert kernels(made)[0]["kernel"].startswith("wgmma.f16")
    x = halves(19, 200)
    for device, arch, verified in (("sm_90", "sm_90a", "2 plans"), ("sm_100", "sm_90", "1 plan")):
        gpu = driver(STAND_IN, PTXSIM_DEVICES=device)
        assert error(multiply(x, env=gpu), product(x, decode())) < 5e-4
        assert f"{verified} verified" in tool("run", "w.opscope", "--verify", env=gpu).stdout
        assert error(multiply(x, "--arch", arch, env=gpu), product(x, decode())) < 5e-4
    later = driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_100")
    asked = ("run", "w.opscope", "--arch", "sm_90a", "--input", "x.npy", "--output", "y.npy")
    assert "need sm_90a, and" in tool(*asked, status=3, env=later).stderr
