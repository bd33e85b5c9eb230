"""Every kind of file is read right, and bad input is refused with its cause."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.gpus import needs_cuda
from support.helpers import BRIEF, data, decode, gaussian, multiply, report, tool, write_bin

WEIGHTS = np.arange(-60, 60).reshape(8, 15)


def read_back(path, *arguments):
    tool("gen", "--tensor", path, "--format", "f32", "-o", "w.opscope", *BRIEF, *arguments)
    return decode()


@pytest.mark.full
@pytest.mark.parametrize("order", "CF")
def test_npy_of_every_real_type(order):
    for code in ("f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"):
        for byte_order in "<>":
            values = WEIGHTS if code[0] in "fgi" else abs(WEIGHTS)
            stored = np.asarray(values, np.dtype(byte_order + code), order=order)
            np.save("w.npy", stored)
            np.testing.assert_array_equal(read_back("w.npy"), stored.astype(np.float32))
    np.testing.assert_array_equal(read_back("w.npy", "--transpose"), stored.T)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_whatever_the_name(version):
    with Path("weights.dat").open("wb") as file:
        np.lib.format.write_array(file, WEIGHTS.astype(np.float32), version)
    np.testing.assert_array_equal(read_back("weights.dat"), WEIGHTS)


def test_fortran_order_sample():
    read_back(data("files/npy/data_float32_2x3_forder.npy"))
    assert multiply(np.ones(3, np.float32)).tolist() == [6, 9]


def test_bin_and_raw():
    write_bin("w.bin", WEIGHTS)
    np.testing.assert_array_equal(read_back("w.bin"), WEIGHTS)
    np.testing.assert_array_equal(read_back("w.bin", "--shape", "8x15", "--transpose"), WEIGHTS.T)
    for name, dtype in (("f32", "<f4"), ("f16", "<f2"), ("bf16", ml_dtypes.bfloat16), ("i8", "i1")):
        WEIGHTS.astype(dtype).tofile("w.raw")
        np.testing.assert_array_equal(
            read_back("w.raw", "--shape", "8x15", "--dtype", name), WEIGHTS
        )


def test_bin_that_begins_like_a_pickle():
    write_bin("w.bin", gaussian(640, 3))
    assert report("probe", "w.bin")["tensors"][0]["rows"] == 640


def test_safetensors_selection():
    tensors = {
        "a.weight": WEIGHTS.astype(np.float16),
        "b.weight": (2 * WEIGHTS).astype(ml_dtypes.bfloat16),
        "b.bias": np.ones(8, np.float32),
        "ids": np.arange(6).reshape(1, 6),
        'odd "name" */ [0]\n': WEIGHTS.astype(np.float64),
    }
    save_file(tensors, "m.safetensors", metadata={"format": "pt"})

    def names(*arguments):
        found = report("gen", "--tensor", "m.safetensors", "--format", "f32", *BRIEF, *arguments)
        return {tensor["name"] for tensor in found["tensors"]}

    assert names() == set(tensors) - {"b.bias", "ids"}
    for name in names():
        np.testing.assert_array_equal(decode("--name", name, bundle="m.opscope"), tensors[name])
    assert "pick one with --name" in tool("run", "m.opscope", "--decode", "w.npy", status=2).stderr
    assert names("--name", "b.*", "--name", "ids") == {"b.weight", "ids"}
    assert names("--name", "*.weight", "--exclude", "a.*") == {"b.weight"}
    for glob, cause in (("c.*", "no tensor matches"), ("b.bias", "not a matrix")):
        assert cause in tool("gen", "--tensor", "m.safetensors", "--name", glob, status=2).stderr


def npy(array):
    np.save("w.npy", array)
    return Path("w.npy").read_bytes()


def safetensors(shape, offsets, dtype="F32"):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(16)


def torch_zip():
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return Path("model.zip").read_bytes()


BAD_FILES = {
    "empty": (lambda: b"", "empty"),
    "three bytes": (lambda: b"\1\0\0", "truncated"),
    "truncated bin": (lambda: struct.pack("<II", 4, 4) + bytes(60), "truncated"),
    "bin past 32 bits": (lambda: struct.pack("<II", 65536, 65536), "truncated"),
    "overlong bin": (lambda: struct.pack("<II", 2, 2) + bytes(20), "too long"),
    "headerless": (lambda: gaussian(8, 8).tobytes(), "--shape"),
    "zero rows": (lambda: struct.pack("<II", 0, 8), "empty"),
    "zero columns": (lambda: npy(np.zeros((4, 0))), "empty"),
    "nan": (lambda: npy(np.array([[1, 2], [3, np.nan]])), "row 1, column 1 is NaN"),
    "inf": (lambda: npy(np.array([[1, -np.inf]])), "infinite"),
    "past f32": (lambda: npy(np.array([[1e300]])), "finite f32"),
    "truncated npy": (lambda: npy(gaussian(4, 4))[:-1], "truncated"),
    "truncated npy header": (lambda: npy(gaussian(4, 4))[:30], "truncated"),
    "malformed npy": (lambda: npy(gaussian(4, 4)).replace(b"shape", b"shade"), "malformed"),
    "complex": (lambda: npy(np.ones((2, 2), np.complex64)), "complex"),
    "strings": (lambda: npy(np.array([["a"]])), "not supported"),
    "vector": (lambda: npy(np.ones(4)), "not a matrix"),
    "three dimensions": (lambda: npy(np.ones((2, 3, 4))), "2 x 3 x 4"),
    "truncated safetensors": (lambda: safetensors([4, 4], [0, 64]), "truncated"),
    "inconsistent safetensors": (lambda: safetensors([2**40, 2**40], [0, 16]), "does not match"),
    "unknown safetensors type": (lambda: safetensors([4, 4], [0, 16], "F8_E8M0"), "F8_E8M0"),
    "lfs": (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    "pickle": (lambda: pickle.dumps({"w": [1.0]}, 2), "safetensors"),
    "torch zip": (torch_zip, "no tensors"),
    "web page": (lambda: b"<!DOCTYPE html><html>Not found</html>", "text"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_file(case):
    content, cause = BAD_FILES[case]
    Path("bad.bin").write_bytes(content())
    for command in (("gen", "--tensor"), ("probe",)):
        done = tool(*command, "bad.bin", "--json", status=2)
        assert json.loads(done.stdout) == {
            "version": 1,
            "error": done.stderr.split(": ", 1)[1][:-1],
        }
        assert "bad.bin" in done.stderr
        assert cause in done.stderr
    assert not Path("bad.opscope").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--tensor absent.bin", 2, "No such file"),
        ("--tensor .", 2, "folder"),
        ("--frobnicate", 2, "unknown option '--frobnicate'"),
        ("--form int8", 2, "unknown option '--form'"),
        ("-z", 2, "unknown option '-z'"),
        ("--format", 2, "needs a value"),
        ("stray", 2, "the weights were given twice"),
        ("--format int4-g3", 2, "groups of 3"),
        ("--format int44", 2, "unknown format"),
        ("--activations int4", 2, "unknown activation type"),
        ("--batch 1,,8", 2, "--batch"),
        ("--threads -1", 2, "--threads"),
        ("--max-error 2%", 2, "--max-error"),
        ("--shape 4", 2, "ROWSxCOLS"),
        ("--shape 3x3", 2, "another shape"),
        ("--dtype f16", 2, "needs --shape"),
        ("--arch z80", 2, "unknown architecture"),
        ("--target tpu", 2, "unknown target"),
        ("--template-dir absent", 2, "holds no template"),
        ("--bundle-name ../x", 2, "bundle name"),
        ("--format int4 --max-error 0.001", 1, "past --max-error"),
        ("--cache-only", 1, "--cache-only"),
    ],
)
def test_bad_arguments(arguments, status, cause):
    write_bin("w.bin", gaussian(8, 32))
    assert cause in tool("gen", "--tensor", "w.bin", *arguments.split(), status=status).stderr
    assert not Path("w.opscope").exists()


def test_missing_compiler(monkeypatch):
    monkeypatch.setenv("OPSCOPE_CLANG", "/nowhere/clang")
    write_bin("w.bin", gaussian(8, 32))
    assert "apt install clang" in tool("gen", "--tensor", "w.bin", status=3).stderr


@needs_cuda
def test_a_gpu_run_misses_its_linker_before_it_tunes():
    write_bin("w.bin", gaussian(8, 32))
    done = tool("gen", "--tensor", "w.bin", "--target", "cuda", status=3, env={"PATH": "/nowhere"})
    assert "install binutils" in done.stderr
    assert not list(Path("cache").glob("searches/*"))
