"""--max-size fills a size without passing it, and spends it where it lowers the error most."""

import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.helpers import BRIEF, BUILD, decode, error, gaussian, report, tool

SHAPES = {"attn.q": (192, 320), "attn.v": (64, 320), "mlp.up": (256, 320), "mlp.down": (320, 256)}
MODEL = {
    f"layers.{block}.{name}.weight": gaussian(*shape, 10 * block + i)
    for block in range(4)
    for i, (name, shape) in enumerate(SHAPES.items())
}
LONE = {"w": gaussian(64, 8192)}


def convert(tensors, *options, **settings):
    """Gives the report's tensors by name, and the weights file's bits for each weight."""
    save_file(tensors, "w.safetensors")
    done = report("gen", "w.safetensors", "--weights-only", *options, **settings)
    bits = 8 * Path("w.opscope/weights.opw").stat().st_size / sum(w.size for w in tensors.values())
    return {tensor["name"]: tensor for tensor in done["tensors"]}, bits


def mean_squared_error(reported):
    sizes = [tensor["rows"] * tensor["cols"] for tensor in reported.values()]
    return np.average([t["weight_error"] ** 2 for t in reported.values()], weights=sizes)


@pytest.mark.parametrize("tensors", [MODEL, LONE], ids=["model", "lone"])
@pytest.mark.parametrize("bits", [1.7, 2.2, 3.5, 4.1, 4.5, 5.2, 7, 12])
def test_it_lands_just_under_the_size(tensors, bits):
    assert 0.98 * bits <= convert(tensors, "--max-size", f"{bits}bpw")[1] <= bits


@pytest.mark.parametrize(
    ("text", "size"),
    [("0.3M", 300_000), ("300 kB", 300_000), ("300KiB", 307_200), ("3e5", 300_000)],
)
def test_sizes_in_bytes(text, size):
    convert(LONE, "--max-size", text)
    assert 0.98 * size <= Path("w.opscope/weights.opw").stat().st_size <= size


@pytest.mark.parametrize(
    "name",
    [
        "ternary",
        "int3-g32",
        "int4",
        "lut4-row",
        "int4-g128",
        "lut4-g64",
        "lut4-g32",
        "int6",
        "int8",
    ],
)
def test_it_is_no_worse_than_a_single_format_of_that_size(name):
    experts = {f"expert_{i}": gaussian(128, 1024, i) for i in range(6)}
    single, bits = convert(experts, "--format", name)
    sized = convert(experts, "--max-size", f"{1.002 * bits}bpw")[0]
    assert mean_squared_error(sized) <= 1.002 * mean_squared_error(single)


def test_sensitive_tensors_get_more_bits():
    tensors = {**MODEL, "lm_head.weight": gaussian(256, 320, 99)}
    bits = {
        name: t["bits_per_weight"] for name, t in convert(tensors, "--max-size=4.9bpw")[0].items()
    }
    middle = bits["layers.1.mlp.up.weight"]
    assert min(bits["lm_head.weight"], bits["layers.0.attn.v.weight"]) > middle + 0.9


def test_exact_and_low_rank_tensors_leave_their_bits_to_the_rest():
    ternary = np.float32(np.random.default_rng(0).integers(-1, 2, (256, 512)))
    low_rank = gaussian(256, 8, 1) @ gaussian(8, 512, 2)
    tensors = {"ternary": ternary, "low": low_rank, "plain": gaussian(256, 512)}
    reported = convert(tensors, "--max-size", "3.5bpw")[0]
    assert np.array_equal(decode("--name", "ternary"), ternary)
    assert error(decode("--name", "low"), low_rank) < 0.01
    assert reported["plain"]["weight_error"] < 0.025


def test_weights_on_one_formats_grid_are_not_taken_to_suit_narrower_ones():
    groups = np.random.default_rng(0).integers(-8, 8, (4, 256, 16, 32))
    scales = np.float16(gaussian(4 * 256, 16)).reshape(4, 256, 16, 1)
    tensors = {
        f"layer_{i}": w for i, w in enumerate(np.float32(groups * scales).reshape(4, 256, 512))
    }
    reported = convert({**tensors, "lm_head.weight": gaussian(256, 512)}, "--max-size=4.6bpw")[0]
    assert max(tensor["weight_error"] for tensor in reported.values()) < 0.1


def test_large_columns_do_not_drown_the_rest():
    weights = gaussian(256, 512)
    weights[:, ::64] *= 1000
    convert({"skewed": weights, "plain": gaussian(256, 512, 1)}, "--max-size", "5bpw")
    assert error(decode("--name", "skewed")[:, 1::2], weights[:, 1::2]) < 0.12


def test_a_size_with_room_to_spare_is_lossless():
    assert convert(LONE, "--max-size", "1G")[1] < 32.1
    assert np.array_equal(decode(), LONE["w"])


@pytest.mark.parametrize("unit", [r"(\d+) bytes", r"([\d.]+M)", r"([\d.]+bpw)"])
def test_an_impossible_size_is_refused_with_the_smallest(unit):
    save_file(MODEL, "w.safetensors")
    message = tool("gen", "w.safetensors", "--max-size", "0.5bpw", status=2).stderr
    assert "smallest possible" in message
    assert not Path("w.opscope").exists()
    smallest = re.search(unit, message)[1]
    assert convert(MODEL, "--max-size", smallest)[1] < 1.25
    if smallest.isdigit():
        assert Path("w.opscope/weights.opw").stat().st_size <= int(smallest)
        tool("gen", "w.safetensors", "--max-size", int(smallest) - 1, "--weights-only", status=2)


def test_overrides_keep_their_formats_and_count():
    Path("overrides.txt").write_text("*.1.* format=int8\n*.2.attn* activations=float\n")
    reported, bits = convert(MODEL, "--max-size", "5bpw", "--overrides", "overrides.txt")
    assert 4.9 <= bits <= 5
    assert {t["format"] for name, t in reported.items() if ".1." in name} == {"int8"}
    assert reported["layers.2.attn.q.weight"]["activations"] == "float"


@pytest.mark.parametrize("overridden", ["bad", "good"])
def test_weights_that_are_not_finite_are_refused(overridden):
    bad = gaussian(64, 256)
    bad[3, 5] = np.nan
    save_file({"bad": bad, "good": gaussian(64, 256, 1)}, "w.safetensors")
    Path("overrides.txt").write_text(f"{overridden} format=int8\n")
    options = ("--max-size", "8bpw", "--overrides", "overrides.txt", "--weights-only")
    assert "row 3, column 5" in tool("gen", "w.safetensors", *options, status=2).stderr


@pytest.mark.parametrize("target", ["cuda", "vulkan"])
def test_another_layouts_padding_counts(target):
    assert 4.41 <= convert(MODEL, "--max-size", "4.5bpw", "--target", target)[1] <= 4.5


def test_the_built_in_library_runs_the_result():
    library = BUILD / "builtin-kernels"
    reported, bits = convert(MODEL, "--max-size", "4.5bpw", "--kernels", library)
    assert 4.41 <= bits <= 4.5
    assert {tensor["activations"] for tensor in reported.values()} == {"int8"}
    tool("run", "w.opscope", "--kernels", library, "--verify")


def test_its_kernels_verify_and_a_second_run_does_nothing():
    np.save("w.npy", gaussian(160, 300))
    np.save("x.npy", gaussian(400, 300, 1))
    job = ("gen", "w.npy", "--max-size", "5.5bpw", "--calibration", "x.npy", *BRIEF)
    first = tool(*job)
    assert "warning" not in first.stderr
    tool("run", "w.opscope", "--verify")
    assert report(*job)["bundle"]["was_up_to_date"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *((("--max-size", text), "is not a size") for text in ("0", "-1M", "90X", "M", "nanbpw")),
        (("--max-size", "1M", "--format", "int8"), "give one of them"),
        (("--max-size", "1M", "--max-error", "0.1"), "give one of them"),
    ],
)
def test_bad_options(options, message):
    np.save("w.npy", gaussian(8, 8))
    assert message in tool("gen", "w.npy", *options, status=2).stderr
