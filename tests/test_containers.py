"""Model folders, shards and archives are read whole, and broken ones are refused with the cause."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import BRIEF, decode, gaussian, report, tool
from safetensors.numpy import save_file

INDEX = "model/model.safetensors.index.json"
SHARDS = [f"model-0000{i}-of-00002.safetensors" for i in (1, 2)]
LAYERS = {f"layers.{i}.weight": gaussian(4, 8, i) for i in (1, 2, 10, 11)}


def generated(path, *arguments):
    """Writes w.opscope in f32, and returns the report."""
    return report("gen", "--tensor", path, "--format", "f32", "-o", "w.opscope", *BRIEF, *arguments)


def assert_holds(path, matrices):
    assert [tensor["name"] for tensor in generated(path)["tensors"]] == list(matrices)
    for name, values in matrices.items():
        np.testing.assert_array_equal(decode("--name", name), values)


def refusal(path):
    return tool("gen", "--tensor", path, *BRIEF, status=2).stderr


def write_index(places):
    Path(INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}, sort_keys=True))


def write_shards():
    Path("model").mkdir()
    places = {name: SHARDS[i % 2] for i, name in enumerate(LAYERS)}
    for shard in SHARDS:
        save_file({k: v for k, v in LAYERS.items() if places[k] == shard}, f"model/{shard}")
    write_index(places)
    return places


def test_shards_in_natural_order():
    write_shards()
    save_file({"other": gaussian(4, 8)}, "model/consolidated.safetensors")
    assert_holds("model/", LAYERS)
    assert_holds(INDEX, LAYERS)


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        ("../outside.safetensors", "not within"),
        ("sub/../../outside.safetensors", "not within"),
        ("{here}/outside.safetensors", "not within"),
        ("absent.safetensors", "a shard is missing"),
        (SHARDS[0], "does not hold it"),
        ("copy.safetensors", "two tensors are called 'layers.1.weight'"),
        ("model.safetensors.index.json", "is not safetensors"),
    ],
)
def test_bad_index(shard, cause):
    places = write_shards()
    Path("model/sub").mkdir()
    save_file({"more": gaussian(4, 8)}, "outside.safetensors")
    save_file({"more": gaussian(4, 8), **LAYERS}, "model/copy.safetensors")
    write_index(places | {"more": shard.format(here=Path.cwd())})
    assert cause in refusal("model")


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["model.safetensors", "adapter_model.safetensors", "a.gguf"], "model.safetensors"),
        (["adapter_model.safetensors", "optimizer.safetensors"], "adapter_model.safetensors"),
        (["._w.safetensors", "w.safetensors", "pytorch_model.bin"], "w.safetensors"),
    ],
)
def test_choice_in_a_folder(names, chosen):
    for name in names:
        save_file({name: gaussian(4, 8)}, name)
    assert [tensor["name"] for tensor in report("probe", ".")["tensors"]] == [chosen]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["q4.gguf", "q8.gguf"], "2 models; give the path of one: q4.gguf, q8.gguf"),
        (["pytorch_model.bin", "config.json"], "pickles"),
        (SHARDS[:1], "index of its shards"),
        (["m-00002-of-00002.gguf"], "first of its parts"),
        (["snapshots", "blobs"], "snapshots/"),
        (["README.md"], "no safetensors or GGUF"),
    ],
)
def test_folder_without_one_model(names, cause):
    for name in names:
        Path(name).touch()
    assert cause in refusal(".")


def test_config_in_a_cache_of_links():
    """Only the config can tell that this square matrix is stored transposed."""
    name, weights = "h.0.attn.c_proj.weight", gaussian(8, 8)
    config = {"a": [np.nan, np.inf, -np.inf, 10**30], "b": '\\" NaN \\', "model_type": "gpt2"}
    Path("model").mkdir()
    save_file({name: weights}, "blob1")
    Path("blob2").write_text(json.dumps(config, indent=1), encoding="utf-8-sig", newline="\r\n")
    Path("model/model.safetensors").symlink_to("../blob1")
    Path("model/config.json").symlink_to("../blob2")
    for path in ("model", "model/model.safetensors"):
        assert_holds(path, {name: weights.T})

    Path("blob2").write_text('{"model_type": "gpt')
    assert "config.json: not valid JSON" in refusal("model")
    assert "ignored config.json" in tool("probe", "model/model.safetensors").stderr
