"""Whole models: which tensors are taken, overrides, shared tuning, progress, resuming, sweeps."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.gpus import ONE_KERNEL, POSING_AS_GPU, driver, needs_cuda
from support.helpers import (
    BRIEF,
    BUILD,
    decode,
    error,
    gaussian,
    multiply,
    product,
    report,
    snapshot,
    tool,
)
from support.lavapipe import lavapipe, needs_vulkan, silent

MODEL = ("--tensor", "model.safetensors")
BUNDLE = "model.opscope"


def save(tensors):
    save_file({name: np.ascontiguousarray(values) for name, values in tensors.items()}, MODEL[1])
    return tensors


def layers(count, rows=32, cols=64):
    return {f"layers.{i}.weight": gaussian(rows, cols, i) for i in range(count)}


def by_name(done):
    return {tensor["name"]: tensor for tensor in done["tensors"]}


def convert(*arguments):
    return report("gen", *MODEL, *BRIEF, *arguments)


def assert_holds(wanted):
    for name, weights in wanted.items():
        np.testing.assert_array_equal(decode("--name", name, bundle=BUNDLE), weights, name)


def test_convolutions_and_experts_are_matrices_and_the_rest_is_listed():
    matrix, stack = gaussian(16, 24), gaussian(48, 24, 1).reshape(3, 16, 24)
    save(
        {
            "conv2d.weight": matrix.reshape(16, 24, 1, 1),
            "conv1d.weight": 2 * matrix.reshape(16, 24, 1),
            "mlp.experts.up_proj": stack,
            "mlp.experts.up_proj_bias": gaussian(3, 16),
            "wide.weight": gaussian(16, 24).reshape(16, 8, 3),
            "norm.weight": matrix[0],
            "position_ids": np.arange(8)[None],
            "head.weight": matrix,
        }
    )
    done = convert("--format", "f32", "--exclude", "head*")
    experts = {f"mlp.experts.up_proj.{i}": stack[i] for i in range(3)}
    wanted = {"conv2d.weight": matrix, "conv1d.weight": 2 * matrix, **experts}
    assert set(by_name(done)) == set(wanted)
    assert_holds(wanted)
    reasons = {entry["name"]: entry["reason"] for entry in done["skipped"]}
    expected = {
        "mlp.experts.up_proj_bias": "biases",
        "wide.weight": "16 x 8 x 3",
        "norm.weight": "a vector",
        "position_ids": "indices",
        "head.weight": "--exclude",
    }
    assert reasons.keys() == expected.keys()
    text = tool("gen", *MODEL, *BRIEF, "--format", "f32", "--exclude", "head*").stdout
    for name, words in expected.items():
        assert words in reasons[name]
        assert f"Skipped {name}: {reasons[name]}" in text
    assert set(by_name(convert("--format", "f32", "--name", "mlp.experts.up_proj"))) == set(experts)


@pytest.mark.parametrize("is_turned", [False, True])
def test_experts_stored_either_way_round(is_turned):
    """gate_up_proj is square here, so only down_proj can tell."""
    stacks = {
        "experts.gate_up_proj": gaussian(64, 32).reshape(2, 32, 32),
        "experts.down_proj": gaussian(64, 16, 1).reshape(2, 32, 16),
    }
    save({name: stack.swapaxes(1, 2) if is_turned else stack for name, stack in stacks.items()})
    convert("--format", "f32")
    assert_holds({f"{name}.1": stack[1] for name, stack in stacks.items()})


@pytest.mark.parametrize("is_conv1d", [False, True])
def test_gpt2_names_are_transposed_only_where_the_shapes_say_so(is_conv1d):
    wanted = {
        "h.0.attn.c_attn.weight": gaussian(48, 16),
        "h.0.attn.c_proj.weight": gaussian(16, 16),
    }
    stored = {name: matrix.T if is_conv1d else matrix for name, matrix in wanted.items()}
    mask = np.tril(np.ones((1, 1, 8, 8), np.float32))
    save({**stored, "wte.weight": gaussian(48, 16, 1), "h.0.attn.bias": mask})
    done = convert("--format", "f32")
    assert_holds({**wanted, "wte.weight": gaussian(48, 16, 1)})
    assert "mask" in done["skipped"][0]["reason"]


@pytest.mark.full
def test_a_block_of_gpt2_from_its_folder():
    hub = pytest.importorskip("huggingface_hub")
    files = ["config.json", "model.safetensors"]
    try:
        folder = hub.snapshot_download("openai-community/gpt2", allow_patterns=files)
    except (OSError, hub.errors.HfHubHTTPError) as failure:
        pytest.skip(f"GPT-2 cannot be downloaded: {failure}")
    done = report("gen", "--tensor", folder, "--name", "h.11.*", *BRIEF, "-o", BUNDLE)
    stored = load_file(f"{folder}/model.safetensors")
    assert len(done["tensors"]) == 4
    for name, tensor in by_name(done).items():
        x = gaussian(3, tensor["cols"])
        got = multiply(x, "--name", name, bundle=BUNDLE)
        assert error(got, product(x, stored[name].T)) < 0.02


def test_a_folder_names_its_bundle_whole():
    Path("tiny-0.5B").mkdir()
    save_file(layers(1), "tiny-0.5B/model.safetensors")
    assert report("gen", "--tensor", "tiny-0.5B/", *BRIEF)["bundle"]["path"] == "tiny-0.5B.opscope"
    Path("latest").symlink_to("tiny-0.5B")
    for given, name in (("latest/", "latest"), ("latest/.", "tiny-0.5B")):
        assert report("gen", "--tensor", given, *BRIEF)["bundle"]["path"] == f"{name}.opscope"


@pytest.mark.full
def test_overrides_set_formats_and_budgets_by_glob():
    save(layers(5))
    lines = [
        "\ufeff# the last line that matches counts",
        "layers.[0-2].*  format = int4-g32",
        "",
        "\tlayers.1.weight\tmax-error=0.001  # not int4-g32, and not --format",
        "layers.2.weight format=int8 activations=float",
        "layers.3.weight activations=int8-row",
    ]
    Path("overrides").write_bytes("\r\n".join(lines).encode())
    options = ("--overrides", "overrides", "--format", "int6", "--max-error", "0.05")
    got = [(t["format"], t["kernels"][0]["activations"]) for t in convert(*options)["tensors"]]
    assert got == [
        ("int4-g32", "int8"),
        ("f16", "float"),
        ("int8", "float"),
        ("int6", "int8-row"),
        ("int6", "int8"),
    ]
    assert convert(*options)["bundle"]["was_up_to_date"]
    Path("overrides").write_text("layers.0.weight format=int8")
    assert [t["format"] for t in convert(*options)["tensors"]] == ["int8", *4 * ["int6"]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("layer.0.weight format=int8", "no tensor matches 'layer.0.weight'"),
        ("layers.*", "needs a setting"),
        ("layers.* int8", "'int8' is not a setting"),
        ("layers.* fromat=int8", "'fromat' is not one of format, max-error, activations"),
        ("layers.* format=int9", "unknown format 'int9'"),
        ("layers.* max-error=0,1", "'0,1' is not a number"),
    ],
)
def test_a_bad_override_names_its_line(line, words):
    save(layers(1))
    Path("overrides").write_text(f"# first\n{line}\n")
    message = tool("gen", *MODEL, "--overrides", "overrides", status=2).stderr
    assert "overrides:2: " in message
    assert words in message
    assert not Path(BUNDLE).exists()


def test_a_checkpoint_gives_way_only_to_a_name_or_a_smaller_format_within_the_budget():
    writer, kind = gguf.GGUFWriter("w.gguf", "llama"), gguf.GGMLQuantizationType.Q4_1
    writer.add_tensor("w", gguf.quantize(gaussian(32, 256), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    command = ("gen", "--tensor", "w.gguf", *BRIEF)
    for options, is_kept in [
        (("--max-error", "0.06"), True),
        (("--format", "int4-g32z"), True),
        (("--max-error", "0.15"), False),
        (("--format", "int8"), False),
    ]:
        assert report(*command, *options)["tensors"][0]["kept"] == is_kept, options
    np.save("x.npy", gaussian(8, 256, 1))
    strict = ("--calibration", "x.npy", "--activations", "int8-row", "--max-error", "0.001")
    assert "past --max-error" in tool(*command, *strict, status=1).stderr


@pytest.mark.full
def test_each_shape_is_tuned_once_heaviest_first_and_listed_in_order():
    tensors = {"a": gaussian(64, 256), **layers(3, 256, 256)}
    for i in (1, 2):
        tensors[f"layers.{i}.weight"][:, : 2 * i] *= 100
    save(tensors)
    Path("overrides").write_text("*.1.* format=int8+outliers\n*.2.* format=int8+outliers")
    options = ("--batch", "1", "--overrides", "overrides")
    done = tool("gen", *MODEL, *options, "--json")
    listed = json.loads(done.stdout)["tensors"]
    assert [tensor["name"] for tensor in listed] == list(tensors)
    assert re.findall(r"(\S+): converting", done.stderr) == [
        f"layers.{i}.weight" for i in (1, 0)
    ] + ["a", "layers.2.weight"]
    storage = [tensor["storage"] for tensor in listed]
    assert storage == ["int8", "int8", "int8+outliers,columns=2", "int8+outliers,columns=4"]
    # The smallest gets a quick search. The rest of a format family only time its winner.
    kernels = [tensor["kernels"][0] for tensor in listed]
    small, plain, searched, related = (kernel["tried"] for kernel in kernels)
    assert (plain in (1, 2), related in (1, 2)) == (True, True)

    def tried_alone(name, effort):
        """How many that is depends on the CPU's search space."""
        afresh = ("--cache-dir", f"{name}-{effort}", "-o", "alone.opscope", "--effort", effort)
        [tensor] = report("gen", *MODEL, *options, *afresh, "--name", name)["tensors"]
        return tensor["kernels"][0]["tried"]

    assert small == tried_alone("a", "quick") < tried_alone("a", "normal")
    assert searched > 2 * tried_alone("layers.1.weight", "quick")
    for name, weights in tensors.items():
        assert error(decode("--name", name, bundle=BUNDLE), weights) < 0.02


def test_the_closing_table_adds_up():
    save({**layers(5), "head": gaussian(48, 64)})
    options = (*MODEL, "--batch", "1,4", "--time-limit", "0", "--format", "int8")
    done = report("gen", *options)
    total, tensors = done["total"], done["tensors"]
    assert [tensor["kernels"][0]["tried"] > 0 for tensor in tensors].count(True) == 2
    rows = 5 * 32 + 48
    assert (total["tensors"], total["weights"]) == (6, rows * 64)
    assert (total["source_bytes"], total["bytes"]) == (rows * 64 * 4, rows * (64 + 4))
    assert total["weight_error"] == max(tensor["weight_error"] for tensor in tensors)
    time = sum(tensor["kernels"][1]["microseconds"] for tensor in tensors)
    assert total["passes"][1]["microseconds_per_token"] == pytest.approx(time / 4)
    text = tool("gen", *options).stdout
    assert re.search(r"^ +5 +32 x 64 +F32 +int8 +8\.50 +10\.9 kB .* us$", text, re.MULTILINE)
    assert re.search(r"^ +6 +total +53\.2 kB +8\.50 +14\.1 kB ", text, re.MULTILINE)
    assert re.search(r"M = 4 .* us per token", text)
    assert "layers.3.weight" not in text
    assert "layers.3.weight" in tool("gen", *options, "--explain").stdout


@pytest.mark.full
def test_a_terminal_gets_a_bar_with_the_time_left():
    save({f"w{i}": gaussian(16 + i, 64) for i in range(4)})
    reader, writer = pty.openpty()
    command = [BUILD / "opscope-gen", *MODEL, *BRIEF]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=writer) as process:
        os.close(writer)
        shown = os.read(reader, 4096)
        # Time is told only after the first second, which a fast machine might not need.
        process.send_signal(signal.SIGSTOP)
        subprocess.run(["sleep", "1"], check=True)
        process.send_signal(signal.SIGCONT)
        while b"100%" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert b"\n" not in shown
    assert re.search(rb"\r\x1b\[K\[#+ +\] +\d+%, \d+:\d\d left  w\d: ", shown)
    shares = [int(share) for share in re.findall(rb"(\d+)%", shown)]
    assert shares == sorted(shares)


def test_an_interrupted_run_resumes():
    save({**layers(3, 64, 256), "second": gaussian(48, 256), "third": gaussian(32, 256)})
    command = [BUILD / "opscope-gen", *MODEL, *BRIEF]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "second: converting" in line)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "model.safetensors"]
    done = tool("gen", *MODEL, *BRIEF, "--json")
    assert re.search(r"resuming: the cache has the formats of [1-3] of 5", done.stderr)
    tensors = by_name(json.loads(done.stdout))
    assert tensors["layers.0.weight"]["kernels"][0]["cache"] == "hit"
    assert tensors["third"]["kernels"][0]["cache"] == "miss"
    convert("-o", "again/model.opscope")
    assert snapshot("again/model.opscope") == snapshot(BUNDLE)


def sweep(*arguments, **options):
    done = tool("run", BUNDLE, "--bench", *arguments, "--json", **options)
    return json.loads(silent(done).stdout)


@pytest.mark.full
def test_bench_sweeps_the_whole_bundle():
    save({**layers(3, 64, 256), "head": gaussian(256, 64)})
    convert("--format", "f16")
    weights = 4 * 64 * 256
    sweeps = sweep("--batch", "1,64")["sweeps"]
    assert [model_pass["batch"] for model_pass in sweeps] == [1, 64]
    for model_pass in sweeps:
        nanoseconds = 1e6 * model_pass["milliseconds"]
        assert model_pass["gbps"] == pytest.approx(2 * weights / nanoseconds)
        assert model_pass["gops"] == pytest.approx(2 * model_pass["batch"] * weights / nanoseconds)
        assert model_pass["waiting_milliseconds"] is None
    text = tool("run", BUNDLE, "--bench", "--batch", "1", "--name", "layers.*").stdout
    assert re.search(r"GB/s +GOP/s\n +1 +[\d.]+ [um]s", text)


@needs_cuda
def test_a_cuda_sweep_is_timed_both_ways_but_not_on_the_simulator():
    save(layers(2))
    report("gen", *MODEL, *ONE_KERNEL, "--format", "f16")
    assert set(sweep("--batch", "1")["sweeps"][0].values()) == {1, None}
    posing = sweep("--batch", "1", env=driver(POSING_AS_GPU))["sweeps"][0]
    assert posing["milliseconds"] > 0
    assert posing["waiting_milliseconds"] > 0


@pytest.mark.full
@needs_vulkan
def test_a_vulkan_sweep_is_timed_both_ways():
    save({**layers(2), "head": gaussian(48, 64)})
    report("gen", *MODEL, *BRIEF, "--target", "vulkan", "--format", "f16", env=lavapipe())
    timed = sweep("--batch", "1", env=lavapipe())["sweeps"][0]
    assert timed["milliseconds"] > 0
    assert timed["waiting_milliseconds"] > 0
