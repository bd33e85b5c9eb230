"""Model folders, shards and archives are read whole, and broken ones are refused with the cause."""

import io
import json
import resource
import signal
import zipfile
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.helpers import BRIEF, data, decode, error, gaussian, read_bin, report, tool

ADAPTER = "weights/adapter_model.safetensors"
INDEX = "model/model.safetensors.index.json"
SHARDS = [f"model-0000{i}-of-00002.safetensors" for i in (1, 2)]
LAYERS = {f"layers.{i}.weight": gaussian(4, 8, i) for i in (1, 2, 10, 11)}


@pytest.fixture(autouse=True)
def _shared_kernels(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OPSCOPE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "reading"))


def generated(path, *arguments):
    """Writes w.opscope in f32, and returns the report."""
    return report("gen", "--tensor", path, "--format", "f32", "-o", "w.opscope", *BRIEF, *arguments)


def assert_holds(path, matrices):
    assert [tensor["name"] for tensor in generated(path)["tensors"]] == list(matrices)
    for name, values in matrices.items():
        np.testing.assert_array_equal(decode("--name", name), values)


def refusal(path):
    return tool("probe", path, status=2).stderr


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
        ("model.safetensors.index.json", "looks like text"),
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
        (["a.pt", "b.onnx", "optimizer.pt"], "2 models; give the path of one: a.pt, b.onnx"),
        (["pytorch_model-00001-of-00002.bin"], "index of its shards"),
        (["onnx", "config.json"], "the files in onnx/"),
        (SHARDS[:1], "index of its shards"),
        (["m-00002-of-00002.gguf"], "first of its parts"),
        (["snapshots", "blobs"], "snapshots/"),
        (["README.md"], "no safetensors, GGUF, PyTorch or ONNX"),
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


def shapes_in(path, *arguments):
    return {t["name"]: (t["rows"], t["cols"]) for t in report("probe", path, *arguments)["tensors"]}


def test_a_matrix_named_as_scales_are_is_listed_and_can_be_had():
    np.savez("w.npz", scales=gaussian(4, 8), w=gaussian(4, 8), position_ids=np.arange(8)[None])
    assert not tool("probe", "w.npz").stderr
    assert "scales" in {entry["name"] for entry in generated("w.npz")["skipped"]}
    assert list(shapes_in("w.npz", "--name", "[sw]*")) == ["w"]
    assert list(shapes_in("w.npz", "--name", "scales")) == ["scales"]


GPT2, HIDDEN = {"model_type": "gpt2"}, {"text_config": {"hidden_size": 8}}


@pytest.mark.parametrize(
    ("config", "shapes", "expected"),
    [
        ({}, {"attn.c_attn.weight": (8, 24), "mlp.c_fc2.weight": (8, 12)}, (12, 8)),
        (GPT2, {"attn.c_attn.weight": (24, 8)}, (24, 8)),
        ({}, {"moe.fc1.weight": (2, 8, 12), "moe.fc2.weight": (2, 6, 8)}, (8, 6)),
        (HIDDEN, {"experts.gate_up_proj": (2, 8, 12)}, (12, 8)),
        (HIDDEN, {"experts.down_proj": (2, 6, 8)}, (8, 6)),
        (HIDDEN, {"experts.down_proj": (2, 8, 6)}, (8, 6)),
        (HIDDEN, {"moe.gate_up_proj": (2, 8, 6), "moe.down_proj": (2, 6, 4)}, (6, 4)),
        ({}, {"experts.0.conv.weight": (6, 8, 1)}, (6, 8)),
    ],
)
def test_which_way_round_a_layer_is(config, shapes, expected):
    """`wanted` is of the last tensor's layers."""
    save_file({key: np.ones(shape, np.float32) for key, shape in shapes.items()}, "w.safetensors")
    Path("config.json").write_text(json.dumps(config))
    assert set(shapes_in("w.safetensors", "--name", list(shapes)[-1]).values()) == {expected}


def test_a_stack_of_too_many_experts():
    np.save("experts.npy", np.zeros((2**20 + 1, 1, 2), np.int8))
    assert "past the limit of 1048576 layers" in refusal("experts.npy")


def test_truncated_shard_and_index():
    write_shards()
    for path, cause in ((Path("model", SHARDS[1]), "truncated"), (Path(INDEX), "not valid JSON")):
        path.write_bytes(path.read_bytes()[:-1])
        assert cause in refusal("model")


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    matrices = {
        "z": gaussian(4, 8),
        "several chunks": gaussian(768, 768),
        "in/folder": np.asfortranarray(gaussian(4, 8, 1).astype(">f8")),
        "\u00e9.npy": gaussian(4, 8).astype(np.float16),
    }
    others = {"objects": np.array([[{}, None]]), "strings": np.full((999, 99), "some text")}
    save("w.npz", **others, **matrices, vector=np.ones(3))
    with zipfile.ZipFile("w.npz", "a") as archive:
        archive.writestr("notes.txt", "no array")
        archive.writestr("in/", "")
    assert b"PK\6\6" in Path("w.npz").read_bytes()[-200:]
    assert_holds("w.npz", matrices)
    skipped = {entry["name"] for entry in generated("w.npz")["skipped"]}
    assert skipped == {*others, "vector", "notes.txt", "in/"}


def test_large_npz_is_expanded_on_disk(monkeypatch):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    Path("room").mkdir()
    monkeypatch.setenv("TMPDIR", "room")
    np.savez_compressed("w.npz", large=np.zeros(40 << 20, np.uint8), w=gaussian(4, 8))
    done = tool("probe", "w.npz", status=4, preexec_fn=fill_disk)
    assert "cannot expand it in room" in done.stderr
    assert_holds("w.npz", {"w": gaussian(4, 8)})
    assert not list(Path("room").iterdir())


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_bad_npz(method):
    def archive_of(member):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", method) as archive:
            archive.writestr("w.npy", member)
        return content.getvalue()

    array = npy(gaussian(540, 500))
    whole = archive_of(array)
    flipped = bytearray(whole)
    flipped[-1000] ^= 1
    for content, cause in (
        (flipped, "corrupt"),
        (whole[:-30], "truncated"),
        (archive_of(array[:-4]), "its .npy header declares"),
        (archive_of(array + bytes(1 << 22)), "its .npy header declares"),
        (archive_of(array[1:]), "not a .npy file"),
        (b"PK\5\6" + bytes(18), "no tensors"),
    ):
        Path("w.npz").write_bytes(content)
        assert cause in refusal("w.npz")


def arrays_of(path):
    """What the format's own library reads, and nothing of a file that has no such format."""
    if path.suffix == ".gguf" and "be" not in path.stem:  # which repeats a key, and has vectors
        return {tensor.name: tensor.data for tensor in gguf.GGUFReader(path).tensors}
    readers = {
        ".npy": lambda: {path.stem: np.load(path)},
        ".npz": lambda: dict(np.load(path)),
        ".bin": lambda: {path.stem: read_bin(path)},
        ".safetensors": lambda: load_file(path),
    }
    return readers.get(path.suffix, dict)()


def test_adapter_sample():
    """With no config beside it, its alpha must be given. One block stands for twelve."""
    factors = load_file(data(ADAPTER))
    names = [
        name.removesuffix("_A.weight") for name in factors if ".h.5." in name and "_A." in name
    ]
    found = generated(data(ADAPTER), "--name", "*.h.5.*", "--lora-alpha", "8")
    assert sorted(tensor["name"] for tensor in found["tensors"]) == sorted(names)
    for name in names:
        update = factors[f"{name}_B.weight"] @ factors[f"{name}_A.weight"]
        assert error(decode("--name", name), update) < 1e-6, name


@pytest.mark.full
def test_every_other_sample():
    samples = sorted({path for path in data("").rglob("*") if path.is_file()} - {data(ADAPTER)})
    assert len(samples) >= 40
    for path in samples:
        arrays = arrays_of(path)
        matrices = {
            name: array.reshape(array.shape[:2])
            for name, array in arrays.items()
            if array.ndim >= 2 and set(array.shape[2:]) <= {1} and array.dtype.kind in "fiub"
        }
        if not matrices:
            cause = "matrix" if arrays or path.suffix == ".gguf" else "--shape"
            is_complex = any(map(np.iscomplexobj, arrays.values()))
            assert ("complex" if is_complex else cause) in refusal(path), path
            continue
        names = [tensor["name"] for tensor in generated(path)["tensors"]]
        assert sorted(names) == sorted(matrices), path
        for name, values in matrices.items():
            np.testing.assert_array_equal(decode("--name", name), values.astype(np.float32), name)
