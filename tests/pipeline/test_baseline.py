"""--baseline. Speeds are moved so far that no noise could change an outcome."""

import importlib.util
import json
from pathlib import Path

import pytest
from safetensors.numpy import save_file
from support.gpus import ONE_KERNEL, POSING_AS_GPU, driver, needs_cuda
from support.helpers import BRIEF, SOURCE, gaussian, report, tool, write_bin

spec = importlib.util.spec_from_file_location("experiment", SOURCE / "bench" / "gate.py")
experiment = importlib.util.module_from_spec(spec)
spec.loader.exec_module(experiment)

COMMAND = ("--tensor", "w.bin", *BRIEF, "--threads", "1")
WEIGHTS = gaussian(64, 256)


@pytest.fixture(autouse=True)
def _weights():
    write_bin("w.bin", WEIGHTS)


def kernel_of(made):
    return made["tensors"][0]["kernels"][0]


def save(made):
    Path("baseline.json").write_text(json.dumps(made))


def lenient(*arguments, **options):
    """Saves a baseline whose kernels are a tenth as fast as they were."""
    made = report("gen", *COMMAND, *arguments, **options)
    for tensor in made["tensors"]:
        for kernel in tensor["kernels"]:
            kernel["microseconds"] *= 10
    save(made)
    return made


def check_against_baseline(*arguments, status=0):
    made = report("gen", *COMMAND, "--baseline", "baseline.json", *arguments, status=status)
    assert made["baseline"]["passed"] == (status == 0)
    return made


def outcomes(made):
    return {
        comparison["measure"]: comparison["outcome"]
        for comparison in made["baseline"]["comparisons"]
    }


def test_an_unchanged_run_passes_on_times_of_its_own():
    before = kernel_of(lenient())
    cached = kernel_of(check_against_baseline("--speed-tolerance", "off"))
    made = check_against_baseline("--error-tolerance", "0")
    now = kernel_of(made)
    assert now["cache"] == "hit"
    assert cached["reference_microseconds"] == before["reference_microseconds"]
    assert now["reference_microseconds"] != before["reference_microseconds"]
    assert now["microseconds"] != cached["microseconds"]
    assert outcomes(made) == dict.fromkeys(("weight_error", "output_error", "speed"), "passed")
    weights, _, speed = made["baseline"]["comparisons"]
    assert (weights["tensor"], weights["target"], weights["batch"]) == ("w", None, None)
    assert speed == {
        "tensor": "w",
        "target": "cpu",
        "arch": now["arch"],
        "batch": 4,
        "measure": "speed",
        "baseline": pytest.approx(before["reference_microseconds"] / before["microseconds"]),
        "now": pytest.approx(now["reference_microseconds"] / now["microseconds"]),
        "outcome": "passed",
        "note": None,
    }


def test_a_locked_winner_is_timed():
    lenient("--lock", "w.lock")
    made = check_against_baseline("--lock", "w.lock", "--locked")
    assert (outcomes(made)["speed"], kernel_of(made)["timing"]) == ("passed", "measured")


def test_a_part_of_the_run_is_judged_on_what_it_has():
    lenient("--batch", "1,4")
    shard = check_against_baseline("--batch", "1,4", "--shard", "2/2")["baseline"]["comparisons"]
    assert [comparison["batch"] for comparison in shard] == [None, 4, 4]
    assert outcomes(check_against_baseline("--weights-only", "-o", "bare")) == {
        "weight_error": "passed"
    }


def test_a_faster_baseline_fails_the_run_unless_speed_is_off():
    made = lenient()
    kernel_of(made)["microseconds"] /= 100
    save(made)
    done = tool("gen", *COMMAND, "--baseline", "baseline.json", status=1)
    assert "speed of w, M = 4 on" in done.stderr
    assert "it fell by" in done.stderr
    made = check_against_baseline("--speed-tolerance", "off")
    assert (outcomes(made)["speed"], made["baseline"]["speed_tolerance"]) == ("unjudged", None)


@pytest.mark.full
def test_slow_templates_do_not_slow_the_reference():
    lenient()
    slow = ("--template-dir", experiment.delayed_templates(Path("slow"), [4] * 3))
    ordinary = kernel_of(report("gen", *COMMAND, *slow))
    assert ordinary["microseconds"] > 10 * ordinary["reference_microseconds"]
    assert outcomes(check_against_baseline(*slow, status=1))["speed"] == "failed"


def test_a_coarser_format_fails_on_its_errors():
    lenient()
    coarser = ("--format", "int4-g32", "--max-error", "1")
    made = check_against_baseline(*coarser, status=1)
    assert list(outcomes(made).values()) == ["failed", "failed", "incomparable"]
    assert "weight_error of w: it grew from" in made["error"]
    assert "or give --speed-tolerance off" in made["error"]
    check_against_baseline(*coarser, "--speed-tolerance", "off", "--error-tolerance", "30")


# Changes to the baseline's tensor and to its kernel; the outcomes; words of the last note.
EDITS = {
    "cpu": ({}, {"device": "Pentium"}, "passed passed passed", "device went from Pentium"),
    "threads": ({}, {"threads": 64}, "passed passed incomparable", "threads went from 64 to 1"),
    "storage": ({"storage": "int6"}, {}, "passed passed incomparable", "storage went from int6"),
    "rounding": ({}, {"activations": "fp8"}, "passed passed incomparable", "activations"),
    "io": ({}, {"io_type": "f16"}, "passed passed incomparable", "io_type"),
    "estimate": ({}, {"timing": "estimated"}, "passed passed incomparable", "no measured time"),
    "alone": ({}, {"reference_microseconds": None}, "passed passed incomparable", "no reference"),
    "instant": ({}, {"microseconds": 0}, "passed passed incomparable", "no reference"),
    "arch": ({}, {"arch": "vax"}, "passed" + " passed incomparable" * 2, "this run has no such"),
    "batch": ({}, {"batch": 5}, "passed" + " passed incomparable" * 2, "this run has no such"),
    "bare": ({"kernels": []}, {}, "passed incomparable incomparable", "baseline has no such"),
    "shape": ({"cols": 2}, {}, "incomparable " * 3, "cols went from 2 to 256"),
    "renamed": ({"name": "old"}, {}, "incomparable " * 3, "baseline has no such tensor"),
    "unknown": ({"weight_error": "?"}, {"output_error": None}, "incomparable " * 2 + "passed", ""),
    "exact": ({"weight_error": 0}, {"output_error": 1e-3}, "failed failed passed", ""),
}


def test_what_cannot_be_compared_fails_the_run():
    save_file(dict.fromkeys(EDITS, WEIGHTS), "model.safetensors")
    model = ("--tensor", "model.safetensors")
    made = lenient(*model)
    for tensor in made["tensors"]:
        own, of_kernel, _, _ = EDITS[tensor["name"]]
        tensor["kernels"][0].update(of_kernel)
        tensor.update(own)
    save(made)
    made = check_against_baseline(*model, status=1)
    found = made["baseline"]["comparisons"]
    gone = {"old": ({}, {}, "incomparable " * 3, "this run has no such tensor")}
    for name, (_, _, expected, words) in (EDITS | gone).items():
        own = [comparison for comparison in found if comparison["tensor"] == name]
        assert [comparison["outcome"] for comparison in own] == expected.split(), name
        assert words in (own[-1]["note"] or ""), name
    count = sum(comparison["outcome"] == "incomparable" for comparison in found)
    assert "2 got worse:\n  weight_error of exact" in made["error"]
    assert f"and {count - 3} more" in made["error"]
    check_against_baseline(*model, "--speed-tolerance", "off", "--error-tolerance", "off")


@needs_cuda
def test_a_simulator_cannot_pass_on_what_a_gpu_measured(monkeypatch):
    write_bin("w.bin", gaussian(16, 64))
    gpu = driver(POSING_AS_GPU, PTXSIM_DEVICES="sm_80")
    assert kernel_of(lenient(*ONE_KERNEL, env=gpu))["reference_microseconds"] > 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (
        kernel_of(check_against_baseline(*ONE_KERNEL, "--speed-tolerance", "off"))["timing"]
        == "measured"
    )
    assert outcomes(check_against_baseline(*ONE_KERNEL, status=1))["speed"] == "incomparable"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        ("", "baseline.json:1"),
        ("w: 64 x 256", "baseline.json:1"),
        ("[]", "not a report"),
        ('{"tensors": [{"name": "w"}]}', "not a report"),
        ('{"version": 2, "tensors": [{"name": "w"}]}', "version 2"),
        ('{"version": 1, "error": "no"}', "that run failed"),
        ('{"version": 1, "tensors": [null]}', "tensor 1"),
        ('{"version": 1, "tensors": [{"name": "w", "kernels": [{}]}]}', "tensor 1"),
        ('{"version": 1, "tensors": [{"name": "w"}, {"name": "w"}]}', "two tensors called w"),
    ],
)
def test_a_bad_baseline_is_refused_before_any_work(content, words):
    if content is not None:
        Path("baseline.json").write_text(content)
    done = tool("gen", *COMMAND, "--baseline", "baseline.json", status=2)
    assert words in done.stderr
    assert "tuning" not in done.stderr


def test_a_percentage_is_not_taken_for_a_share():
    arguments = ("--baseline", "baseline.json", "--speed-tolerance", "10")
    assert "would pass any kernel" in tool("gen", *COMMAND, *arguments, status=2).stderr


def test_a_tolerance_needs_a_baseline():
    for option in ("--speed-tolerance", "--error-tolerance"):
        complaint = tool("gen", *COMMAND, option, "0.1", status=2).stderr
        assert f"{option} has no effect alone" in complaint


def test_other_calibration_data_makes_other_output_errors():
    write_bin("x.bin", gaussian(8, 256, seed=1))
    lenient("--calibration", "x.bin")
    arguments = ("--calibration", "x.bin", "--speed-tolerance", "off")
    check_against_baseline(*arguments)
    write_bin("x.bin", gaussian(8, 256, seed=2))
    assert outcomes(check_against_baseline(*arguments, status=1))["output_error"] == "incomparable"


def test_a_baseline_of_another_release_brings_a_warning():
    made = lenient()
    arguments = ("gen", *COMMAND, "--baseline", "baseline.json", "--speed-tolerance", "off")
    assert "renew it" not in tool(*arguments).stderr
    save(made | {"generator": "opscope-gen 0.0.1"})
    assert "is from opscope-gen 0.0.1" in tool(*arguments).stderr
