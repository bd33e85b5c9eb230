"""--target cuda from end to end: with no GPU, and with the stand-in posing as one."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.gpus import ONE_KERNEL, POSING_AS_GPU, STAND_IN, driver, kernels, needs_cuda
from support.helpers import (
    BUILD,
    data,
    decode,
    error,
    gaussian,
    multiply,
    product,
    read_bin,
    report,
    run,
    snapshot,
    tool,
    write_bin,
)

pytestmark = needs_cuda
SPEEDS = ("microseconds", "reference_microseconds", "gops", "gbps")
EM_CUDA = 190
WEIGHTS = gaussian(40, 200)


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write_bin("w.bin", WEIGHTS)


def halves(x):
    return x.astype(np.float16).astype(np.float32)


def check_against_numpy(m, *arguments, bundle="w.opscope"):
    weights = decode(bundle=bundle)
    x = halves(gaussian(m, weights.shape[1], seed=m))
    assert error(multiply(x, *arguments, bundle=bundle), product(x, weights)) < 5e-4


@pytest.mark.full
@pytest.mark.parametrize("name", ["g2p_enc_w_hh", "lora_delta", "silero_weight_ih", "z80_fc1"])
def test_headline_command(name, monkeypatch, tmp_path_factory):
    """The search looks only at the shape and the format, so one tensor gets it whole."""
    brief = () if name == "g2p_enc_w_hh" else ("--time-limit", "0")
    monkeypatch.setenv("OPSCOPE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "headline"))
    path = data(f"weights/{name}.bin")
    made = report("gen", "--tensor", path, "--target", "cuda", "-o", "w.opscope", *brief)
    assert [(kernel["arch"], kernel["batch"]) for kernel in kernels(made)] == [
        (arch, batch) for arch in ("sm_90", "sm_80") for batch in (1, 4, 8, 16, 64, 512)
    ]
    for kernel in kernels(made):
        assert (kernel["verified"], kernel["timing"]) == ("simulator", "estimated")
        assert (kernel["io_type"], kernel["activations"], kernel["rejected"]) == ("f16", "float", 0)
        assert all(kernel[speed] is None for speed in SPEEDS)
        assert 0 < kernel["output_error"] < 0.03
    assert error(decode(), read_bin(path)) <= 0.02
    for m in (1, 7, 50):
        check_against_numpy(m)
    # The sm_80 kernels must fit every sm_8x, and some kernels must fit whatever comes later.
    for device in ("sm_86", "sm_120"):
        monkeypatch.setenv("PTXSIM_DEVICES", device)
        check_against_numpy(190)


def test_a_simulated_bundle_is_whole_and_says_what_it_is():
    done = tool("gen", "--tensor", "w.bin", *ONE_KERNEL)
    assert "verified on the simulator, not on a GPU. Timing is estimated" in done.stdout
    assert "need a driver for CUDA 1" in done.stdout
    assert " us " not in done.stdout
    assert sorted(path.suffix for path in Path("w.opscope/src").glob("sm_*")) == [
        ".c",
        ".cu",
        ".ptx",
    ]
    library = Path("w.opscope/lib/libopscope-w.so").read_bytes()
    cubin = library[library.index(b"\x7fELF", 1) :]
    assert int.from_bytes(cubin[18:20], "little") == EM_CUDA
    assert next(Path("w.opscope/src").glob("*.ptx")).read_bytes() in library

    assert "1 plan verified on the simulator" in tool("run", "w.opscope", "--verify").stdout
    np.save("x.npy", gaussian(2, 200))
    assert "on the simulator" in tool("run", "w.opscope", "--input", "x.npy", "-o", "y.npy").stdout
    timed = report("run", "w.opscope", "--bench", "--batch", "1")
    assert timed["simulated"]
    assert all(kernels(timed)[0][speed] is None for speed in SPEEDS)
    assert multiply(gaussian(0, 200)).shape == (0, 40)
    assert (
        "with --target cpu"
        in tool("run", "w.opscope", "--verify", "--target", "cpu", status=3).stderr
    )

    before = snapshot("w.opscope")
    again = report("gen", "--tensor", "w.bin", *ONE_KERNEL, env=driver(STAND_IN))
    assert again["bundle"]["was_up_to_date"]
    assert (again["compiled"], kernels(again)[0]["verified"]) == (0, "simulator")
    tool("gen", "--tensor", "w.bin", *ONE_KERNEL, "--cache-dir", "other", "-o", "other/w.opscope")
    assert snapshot("w.opscope") == before == snapshot("other/w.opscope")


def test_one_bundle_serves_both_targets():
    other = gaussian(40, 200, seed=1)
    save_file({"a": WEIGHTS, "b": other}, "w.safetensors")
    made = report("gen", "--tensor", "w.safetensors", *ONE_KERNEL, "--target", "cpu")
    for tensor in made["tensors"]:
        assert [(k["target"], k["io_type"], k["activations"]) for k in tensor["kernels"]] == [
            ("cpu", "f32", "int8"),
            ("cuda", "f32", "float"),
        ]
    x = gaussian(3, 200, seed=2)
    for target in ("cpu", "cuda"):
        assert error(multiply(x, "--name", "b", "--target", target), product(x, other)) < 0.02
        (tensor,) = report("run", "w.opscope", "--verify", "--name", "b", "--target", target)[
            "tensors"
        ]
        assert tensor["name"] == "b"


def test_a_fallback_is_remarked_on():
    done = tool(
        "gen",
        "--tensor",
        "w.bin",
        *ONE_KERNEL,
        "--format",
        "fp8-e4m3",
        "--activations",
        "fp8",
        "--json",
    )
    remark = kernels(json.loads(done.stdout))[0]["remark"]
    assert "sm_89" in remark
    assert f"warning: w on sm_80: {remark}" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "causes"),
    [
        ("", {"OPSCOPE_NVRTC": "/nowhere/libnvrtc.so"}, 3, ("/nowhere", "pip install")),
        ("", {"OPSCOPE_NVRTC": "libm.so.6"}, 3, ("lacks nvrtcVersion",)),
        ("", {"PTXSIM_DRIVER_VERSION": "11080"}, 3, ("driver for CUDA 1", "is for CUDA 11.8")),
        ("--require-verified device", {}, 3, ("needs a GPU",)),
        ("--device 1", {}, 3, ("CUDA",)),
        ("--device first", {}, 2, ("--device",)),
        ("--arch avx2", {}, 2, ("unknown architecture", "sm_75")),
    ],
)
def test_what_is_missing_is_named(arguments, settings, status, causes):
    command = ("gen", "--tensor", "w.bin", *ONE_KERNEL, *arguments.split())
    done = tool(*command, status=status, env={**os.environ, **settings})
    assert all(cause in done.stderr for cause in causes)
    assert not Path("w.opscope").exists()
    assert not Path("cache/searches").exists()


def test_the_simulator_is_found_beside_a_moved_program():
    assert Path(tool("run", "--simulator-folder").stdout.strip()) == STAND_IN.resolve()
    for program, simulator in (("kit", "kit/ptxsim"), ("usr/bin", "usr/lib/opscope-gen/ptxsim")):
        Path(simulator).mkdir(parents=True)
        Path(program).mkdir(exist_ok=True)
        shutil.copy(STAND_IN / "libcuda.so.1", simulator)
        moved = Path(shutil.copy(BUILD / "opscope-run", program)).resolve()
        assert Path(run(moved, "--simulator-folder").stdout.strip()) == Path(simulator).resolve()


@pytest.mark.full
def test_a_measurement_replaces_an_estimate_and_is_never_replaced():
    command = ("gen", "--tensor", "w.bin", "--target", "cuda", "--batch", "4")
    gpu = driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_90,sm_86")
    (estimated,) = kernels(report(*command, "--arch", "sm_86", "--effort", "quick"))
    assert estimated["timing"] == "estimated"

    on_gpu = (*command, "--device", "1", "--effort", "quick", "--require-verified", "device")
    made = report(*on_gpu, env=gpu)
    (measured,) = kernels(made)
    assert (measured["arch"], measured["cache"]) == ("sm_86", "miss")
    assert (measured["verified"], measured["timing"]) == ("device", "measured")
    assert all(measured[speed] > 0 for speed in SPEEDS)
    assert not made["bundle"]["was_up_to_date"]
    outcomes = [test["outcome"] for test in made["gates"]]
    assert outcomes == ["passed"] * 5 + ["not applicable"]
    assert "on this device" in tool("run", "w.opscope", "--verify", env=gpu).stdout
    assert kernels(report("run", "w.opscope", "--bench", "--batch", "4", env=gpu))[0]["gops"] > 0

    report(*command, "--arch", "sm_86", "--effort", "quick", env=gpu)  # on sm_90, through its PTX
    (recalled,) = kernels(report(*command, "--arch", "sm_86", "--effort", "exhaustive"))
    assert (recalled["verified"], recalled["timing"], recalled["cache"]) == (
        "simulator",
        "measured",
        "hit",
    )
    assert all(recalled[field] == measured[field] for field in ("kernel", "device", "microseconds"))
    again = report(*on_gpu, env=gpu)
    assert (again["compiled"], kernels(again)[0]["cache"]) == (0, "hit")


@pytest.mark.full
def test_a_measured_winner_that_smaller_gpus_cannot_hold_is_not_shipped_for_them():
    write_bin("w.bin", gaussian(1024, 2048))
    command = ("gen", "--tensor", "w.bin", *ONE_KERNEL, "--format", "int8", "--batch", "64")
    report(*command, env=driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_80"))
    smaller = driver(STAND_IN, PTXSIM_DEVICES="sm_86")
    assert "shared memory" in tool("run", "w.opscope", "--verify", status=3, env=smaller).stderr
    assert kernels(report(*command))[0]["timing"] == "estimated"
    tool("run", "w.opscope", "--verify", env=smaller)


def test_running_says_what_it_cannot_do_and_decodes_without_a_device():
    tool("gen", "--tensor", "w.bin", *ONE_KERNEL, "--target", "cpu", "--arch", "sm_90")
    old_gpu = driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_75")
    tool("run", "w.opscope", "--target", "cuda", "--decode", "w.npy", env=old_gpu)
    weights = np.load("w.npy")
    assert error(weights, read_bin("w.bin")) < 0.02
    np.save("x.npy", np.full((1, weights.shape[1]), 1e5, np.float32))
    done = tool(
        "run", "w.opscope", "--arch", "sm_80", "--input", "x.npy", "--output", "y.npy", status=2
    )
    assert "overflows f16" in done.stderr
    assert not Path("y.npy").exists()
    done = tool("run", "w.opscope", "--arch", "sm_80", "--verify")
    assert "1 plan verified" in done.stdout
    assert "is not verified here: the kernels need sm_90" in done.stderr


def test_architectures_that_the_gpu_cannot_run_go_to_the_simulator():
    gpu = driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_75,sm_80")
    command = ("gen", "--tensor", "w.bin", *ONE_KERNEL, "--arch", "native")
    done = tool(*command, "--json", env=gpu)
    assert [(k["arch"], k["verified"]) for k in kernels(json.loads(done.stdout))] == [
        ("sm_80", "simulator"),
        ("sm_75", "device"),
    ]
    assert "cannot run sm_80" in done.stderr
    assert (
        "cannot run sm_80"
        in tool(*command, "--require-verified", "device", status=3, env=gpu).stderr
    )
    assert "no CUDA device 2" in tool(*command, "--device", "2", status=3, env=gpu).stderr
