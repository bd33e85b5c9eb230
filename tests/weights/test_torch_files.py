"""What torch.save writes is read as torch.load reads it, and nothing in it is run."""

import argparse
import collections
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.helpers import error, gaussian, multiply, product, report, tool
from support.layers import assert_floats, assert_layers, converted, refusal

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


def arrays(tensors):
    return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}


def rezip(change=lambda _, content: content, method=zipfile.ZIP_STORED):
    """Writes m.pt again, with each member as `change` leaves it. None drops it."""
    with zipfile.ZipFile("m.pt") as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile("m.pt", "w", method) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_every_type_and_kind_of_tensor(torch, protocol):
    kinds = (
        "float32",
        "float16",
        "bfloat16",
        "float64",
        "int8",
        "uint8",
        "int16",
        "int64",
        "uint16",
    )
    tensors = {kind: (torch.rand(5, 300) * 99).to(getattr(torch, kind)) for kind in kinds}
    tensors |= {kind: torch.randn(5, 7).to(getattr(torch, kind)) for kind in ("float8_e4m3fn",)}
    tensors |= {name: torch.nn.Parameter(torch.randn(3, 4)) for name in ("parameter", "marked")}
    tensors["tagged"] = torch.randn(3, 4)
    tensors["marked"].is_initialized = tensors["tagged"].note = "yes"
    torch.save(tensors | {"complex": torch.ones(2, 2) * 1j}, "m.pt", pickle_protocol=protocol)
    assert_floats("m.pt", arrays(tensors), *(f"--name={name}" for name in tensors))


def test_views_of_one_storage(torch):
    whole = torch.randn(300, 260).half()
    views = {
        "whole": whole,
        "tied": whole,
        "rows": whole[7:20],
        "columns": whole[:, 3:90],
        "transposed": whole.T,
        "stepped": whole[1::3, 2::5].T,
        "repeated": whole[4].expand(6, 260),
        "overlapping": whole.as_strided((9, 8), (3, 1), 11),
        "pointwise": whole.view(150, 2, 260, 1)[:, 1, :, :, None],
    }
    experts = whole.view(3, 100, 260).permute(0, 2, 1)
    torch.save(views | {"experts": experts, "empty": whole[:0], "scalar": whole[0, 0]}, "m.pt")
    assert Path("m.pt").stat().st_size < 1.1 * whole.nbytes
    views["pointwise"] = views["pointwise"].squeeze()
    assert_floats("m.pt", arrays(views | {f"experts.{i}": experts[i] for i in range(3)}))


def test_copies_that_outgrow_memory_go_to_tmpdir(torch, monkeypatch):
    wide = torch.arange(3 << 20, dtype=torch.float32).view(3, -1).T.expand(3, -1, -1)
    small = torch.randn(4, 6).T
    torch.save({"a": small, "b": wide, "c": small[1:]}, "m.pt")
    monkeypatch.setenv("TMPDIR", "absent")
    assert "cannot expand it in absent" in tool("probe", "m.pt", status=4).stderr
    monkeypatch.setenv("TMPDIR", ".")
    assert_floats("m.pt", arrays({"a": small, "c": small[1:]}))


def test_a_training_checkpoint(torch):
    model = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.BatchNorm1d(5))
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3])
    model(torch.randn(4, 6)).square().sum().backward()
    optimizer.step()
    extras = [torch.randn(2, 3), {7: (None, torch.randn(3, 2))}]
    notes = [np.float64(0.5), 2**70, -3, 1.5, b"\xff", b"", "é", {1}, 1j, True, (1, 2, 3, 4)]
    notes += [torch.Size([2]), torch.device("cpu"), torch.float16, torch.get_rng_state()]
    checkpoint = {"epoch": 3, "model": model.state_dict(), "extras": extras, "notes": notes}
    torch.save(checkpoint | {"o": optimizer.state_dict(), "s": schedule.state_dict()}, "m.pt")
    expected = {"model.0.weight": model[0].weight, "extras.0": extras[0]}
    assert_floats("m.pt", arrays(expected | {"extras.1.7.1": extras[1][7][1]}))
    torch.save(optimizer.state_dict(), "m.pt")
    assert "only an optimizer's state" in refusal("m.pt")


def test_a_lone_tensor_is_weights_or_inputs(torch):
    weights, x = gaussian(8, 32), gaussian(3, 32, 1)
    torch.save(torch.from_numpy(weights), "w.pt")
    torch.save(torch.from_numpy(x), "x.pt")
    found = report("gen", "w.pt", "--format", "f32", "--batch", "4", "--time-limit", "0")
    assert [tensor["name"] for tensor in found["tensors"]] == ["w"]
    tool("run", "w.opscope", "--input", "x.pt", "--output", "from_torch.npy")
    np.testing.assert_array_equal(np.load("from_torch.npy"), multiply(x))
    assert error(multiply(x), product(x, weights)) < 1e-6


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_folder_reads_like_one_of_safetensors(torch, is_sharded):
    """Only the config tells that the square c_proj is stored K x N."""
    hub = pytest.importorskip("huggingface_hub")
    tensors = {f"h.{i}.attn.c_proj.weight": torch.randn(32, 32) for i in (10, 2, 1)}
    weights = {}
    for folder, is_safe in ("pickled", False), ("safe", True):
        Path(folder).mkdir()
        size = 5000 if is_sharded else 10**6
        hub.save_torch_state_dict(tensors, folder, safe_serialization=is_safe, max_shard_size=size)
        Path(folder, "config.json").write_text(json.dumps({"model_type": "gpt2"}))
        torch.save(argparse.Namespace(), f"{folder}/training_args.bin")
        assert_floats(folder, {name: matrix.T for name, matrix in arrays(tensors).items()})
        weights[folder] = Path("w.opscope/weights.opw").read_bytes()
    assert Path("pickled/pytorch_model.bin.index.json").exists() == is_sharded
    assert weights["pickled"] == weights["safe"]
    if is_sharded:
        torch.save(
            tensors,
            "pickled/pytorch_model-00002-of-00003.bin",
            _use_new_zipfile_serialization=False,
        )
        assert "00002-of-00003.bin: this is a pickle in the legacy format" in refusal("pickled")


def test_quantized_layers_are_kept_however_they_are_strided(torch):
    codes = torch.randn(64, 32).to(torch.float8_e4m3fn).T
    scales = torch.rand(2, 32).T
    torch.save({"a.weight": codes, "a.weight_scale": scales}, "m.pt")
    expected = codes.float() * scales.repeat_interleave(32, 1)
    assert assert_layers("m.pt", arrays({"a.weight": expected}))["a.weight"]["kept"]


def test_other_ways_to_zip_it(torch):
    def swap(name, content):
        if "/data/" in name:
            return np.frombuffer(content, "<f4").astype(">f4").tobytes()
        return b"big" if name.endswith("byteorder") else content

    tensors = {"w": torch.randn(70, 30).T}
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(tensors, "m.pt")
    assert_floats("m.pt", arrays(tensors))
    torch.save(tensors, "m.pt")
    rezip(swap, zipfile.ZIP_DEFLATED)
    assert torch.equal(torch.load("m.pt")["w"], tensors["w"])
    assert_floats("m.pt", arrays(tensors))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class Changed:
    """Pickles as its tensor does, but for a change to the arguments or with a state."""

    def __init__(self, tensor, index=None, value=None, state=None):
        self.function, self.arguments = tensor.__reduce_ex__(2)
        if index is not None:
            self.arguments = (*self.arguments[:index], value, *self.arguments[index + 1 :])
        self.state = state

    def __reduce__(self):
        return self.function, self.arguments, self.state


def holding_itself():
    container = []
    container.append(container)
    return container


def doubling(levels):
    container = [0]
    for _ in range(levels):
        container = [container, container]
    return container


REFUSED = {
    "posix.mkdir": lambda _: MakesAFolder(),
    "torch.nn.modules.linear.Linear": lambda torch: torch.nn.Linear(2, 2),
    "argparse.Namespace": lambda _: argparse.Namespace(),
    "multiarray._reconstruct": lambda _: np.ones((2, 2)),
    "collections.defaultdict": lambda _: collections.defaultdict(list),
    "_rebuild_sparse_tensor": lambda torch: torch.eye(2).to_sparse(),
    "_rebuild_meta_tensor": lambda torch: torch.empty(2, 2, device="meta"),
    "a negated view": lambda torch: (torch.ones(2, 2) * 1j).conj().imag,
    "past the end of its storage": lambda torch: Changed(torch.ones(2, 2), 1, 1),
    "reaches past the end": lambda torch: Changed(torch.ones(3, 2), 3, (2**63 - 1, 1)),
    "it is no tensor": lambda torch: Changed(torch.ones(2, 2), 3, (-2, 1)),
    "no tensor as torch.save writes": lambda torch: Changed(torch.ones(2, 2), state=(1, 2, 3)),
    "limit of 32 dimensions": lambda torch: torch.ones([1] * 33),
    "limit of 1100 times": lambda torch: torch.ones(1).expand(2**20, 2**20),
    "limit of 1024 bytes": lambda torch: {"n" * 1025: torch.ones(1)},
    "hold themselves": lambda _: holding_itself(),
    "limit of 4194304 items": lambda _: doubling(40),
}


@pytest.mark.parametrize("words", REFUSED)
def test_anything_else_is_refused_by_name(torch, words):
    torch.save({"w": torch.ones(2, 2), "other": REFUSED[words](torch)}, "m.pt")
    assert words in refusal("m.pt")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("member", "content", "words"),
    [
        ("data/0", None, "lacks m/data/0"),
        ("data/0", bytes(12), "does not hold the 4 elements"),
        ("byteorder", b"middle", "neither little nor big"),
        ("data.pkl", b"\x80\x02}(", "truncated or corrupt"),
        ("data.pkl", pickle.dumps({"a": 1}, 0), "opcode 0x64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_spoilt_archive(torch, member, content, words):
    torch.save({"w": torch.ones(2, 2)}, "m.pt")
    rezip(lambda name, before: content if name == f"m/{member}" else before)
    assert words in refusal("m.pt")


def test_damage_on_the_way(torch):
    torch.save({"w": torch.ones(40, 40)}, "m.pt")
    whole = Path("m.pt").read_bytes()
    assert converted("m.pt")["tensors"]
    one = np.float32(1).tobytes()
    for content in whole[:-100], whole.replace(one * 9, one * 8 + bytes(4), 1):
        Path("m.pt").write_bytes(content)
        assert "truncated or corrupt" in refusal("m.pt")


def test_an_exported_program_is_named(torch):
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)), "m.pt2")
    assert "torch.export.load(PATH).state_dict" in refusal("m.pt2")
    torch.save(torch.export.load("m.pt2").state_dict, "m.pt")
    assert [tensor["name"] for tensor in converted("m.pt")["tensors"]] == ["weight"]
