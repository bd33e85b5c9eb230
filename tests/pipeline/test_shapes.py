"""--shape with no weights writes a kernel library, which runs weights that come later."""

import ctypes
import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.gpus import ONE_KERNEL, needs_cuda
from support.helpers import (
    BRIEF,
    SOURCE,
    decode,
    error,
    gaussian,
    generate,
    multiply,
    product,
    report,
    snapshot,
    tool,
)
from support.lavapipe import lavapipe, needs_vulkan
from support.packing import Packer, Table
from support.reports import read_files, text_of

TWO_SHAPES = ("--shape", "24x64,40x96", "--format", "int8")


def tuned(name, *arguments, shape="24x256", **options):
    found = report("gen", "--shape", shape, "--format", name, "-o", "model", *arguments, **options)
    return found["tensors"][0]


def assert_runs_new_weights(name, *target, shape=(24, 256), **options):
    np.save("w.npy", gaussian(*shape))
    tool("gen", "w.npy", "--weights-only", "--kernels", "model", "--format", name, *target)
    x = gaussian(5, shape[1], seed=1)
    y = multiply(x, "--kernels", "model", **options)
    assert error(y, product(x, decode())) < 0.01


def test_the_library_has_every_shape_and_no_weights():
    text = tool("gen", *TWO_SHAPES, *BRIEF).stdout
    assert "Wrote shapes.opscope." in text
    manifest = json.loads(Path("shapes.opscope/manifest.json").read_text())
    assert manifest["tensors"] == []
    assert sorted(manifest["signatures"]) == ["panels2 int8 24x64 int8", "panels2 int8 40x96 int8"]
    assert not Path("shapes.opscope/weights.opw").exists()
    assert "is a kernel library" in tool("run", "shapes.opscope", "--verify", status=2).stderr

    before = snapshot("shapes.opscope")
    again = report("gen", *TWO_SHAPES, *BRIEF)
    assert (again["bundle"]["was_up_to_date"], again["compiled"]) == (True, 0)
    assert snapshot("shapes.opscope") == before


def test_a_program_loads_the_table_and_packs_for_it():
    tuned("q4_0", *BRIEF)
    runtime, table = ctypes.CDLL("model/lib/libopscope.so.0"), ctypes.POINTER(Table)()
    assert runtime.opscope_load_table(b"model", ctypes.byref(table)) == 0
    packer = Packer(Path("model").absolute(), table.contents)
    weights, x = gaussian(24, 256), gaussian(3, 256, seed=1)
    assert packer.floats(weights, format="int4-g32").storage == b"int4-g32"
    y = multiply(x, "--kernels", "model", bundle=packer.save())
    assert error(y, product(x, weights)) < 0.1


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "storage"),
    [
        ("int4-g128z", "int4-g128z"),
        ("lut4", "lut4,table-bytes=1"),
        ("int8+outliers", "int8+outliers,columns=2"),
        ("sparse24-int8", "sparse24-int8"),
        ("lowrank-8", "lowrank-8"),
        ("fp8-e5m2", "fp8-e5m2"),
        ("mxfp4", "mx-e2m1"),
        ("bf16", "bf16"),
        ("float16", "f16"),
    ],
)
def test_a_name_gets_the_kernels_of_ordinary_weights(name, storage):
    shape = tuned(name, *BRIEF)
    assert shape["storage"] == storage
    assert_runs_new_weights(name)
    Path("w.opscope").rename("alone")
    real = generate(gaussian(24, 256), "--format", name, "--cache-only")
    assert (real["storage"], real["activations"]) == (storage, shape["activations"])


@pytest.mark.full
def test_storages_of_one_format_are_told_apart():
    for storage in ("int4-g32z", "int4-g32z,scales=f32,offsets=float", "int4-g32z,gathered"):
        assert tuned(storage.upper(), *BRIEF, "--activations", "float")["storage"] == storage
        manifest = json.loads(Path("model/manifest.json").read_text())
        assert manifest["signatures"] == [f"panels2 {storage} 24x256 float"]
    assert tuned("sparse24", *BRIEF)["storage"] == "sparse24-int8"


@pytest.mark.full
@needs_cuda
def test_cuda():
    (kernel,) = tuned("int4-g32", *ONE_KERNEL)["kernels"]
    assert (kernel["target"], kernel["io_type"]) == ("cuda", "f16")
    assert_runs_new_weights("int4-g32", "--target", "cuda")
    # The made-up weights are large enough for their products to overflow f16.
    assert tuned("q8_0", *ONE_KERNEL, shape="8x65536")["kernels"][0]["io_type"] == "f16"
    assert tuned("bf16", *ONE_KERNEL)["kernels"][0]["io_type"] == "bf16"


@pytest.mark.full
@needs_vulkan
def test_vulkan():
    (kernel,) = tuned("int4-g32", *BRIEF, "--target", "vulkan", env=lavapipe())["kernels"]
    assert (kernel["target"], kernel["verified"]) == ("vulkan", "device")
    assert_runs_new_weights("int4-g32", "--target", "vulkan", env=lavapipe())


def test_reports_give_no_errors():
    files = ("--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    found = report("gen", *TWO_SHAPES, *BRIEF, *files)
    assert found["has_weights"] is False
    assert [tensor["name"] for tensor in found["tensors"]] == ["24x64", "40x96"]
    assert set(re.findall(r'error\w*": (\w+)', json.dumps(found))) == {"null"}
    assert not {"exact", "kept", "sketch", "source", "nominees"} & found["tensors"][0].keys()
    junit, markdown, page = read_files()
    text = tool("gen", *TWO_SHAPES, *BRIEF, "--explain").stdout
    for content in (text_of(junit), markdown, text_of(page), text):
        assert "40 x 96" in content
        assert not re.search(r"weight error|W error|exact|error (is )?\d", content, re.IGNORECASE)


@pytest.mark.full
def test_a_small_shape_gets_the_whole_effort():
    tool("gen", "--shape", "16x32,64x256", "--format", "int8", "--batch", "1")
    assert [search["effort"] for search in report("cache", "list")["searches"]] == ["normal"] * 2


@pytest.mark.full
def test_shards_locks_and_baselines():
    for shard in ("1/2", "2/2"):
        assert len(report("gen", *TWO_SHAPES, *BRIEF, "--shard", shard)["tensors"]) == 1
    assert not Path("shapes.opscope").exists()
    first = report("gen", *TWO_SHAPES, *BRIEF, "--cache-only", "--lock", "lock")
    assert report("gen", *TWO_SHAPES, *BRIEF, "--lock", "lock")["bundle"]["was_up_to_date"]

    locked = (*BRIEF, "--lock", "lock", "--locked", "--cache-dir", "empty")
    again = report("gen", *TWO_SHAPES, *locked)
    assert all(tensor["kernels"][0]["locked"] for tensor in again["tensors"])
    assert "int4" in report("gen", *TWO_SHAPES, "--format", "int4", *locked, status=1)["error"]

    Path("first.json").write_text(json.dumps(first))
    against = (*BRIEF, "--baseline", "first.json", "--speed-tolerance", "off")
    comparisons = report("gen", *TWO_SHAPES, *against)["baseline"]["comparisons"]
    assert [comparison["measure"] for comparison in comparisons] == ["speed"] * 2


def test_a_wrong_kernel_is_not_written():
    Path("templates/c").mkdir(parents=True)
    (name,) = (path for path in (SOURCE / "templates/c").iterdir() if "epilogue" in path.name)
    wrong, count = re.subn(r"\+=", "-=", name.read_text())
    assert count
    Path("templates/c", name.name).write_text(wrong)
    failed = report("gen", *TWO_SHAPES, *BRIEF, "--template-dir", "templates", status=1)
    assert "rejected" in failed["error"]
    assert not Path("shapes.opscope").exists()


def test_a_bundle_keeps_its_weights():
    np.save("w.npy", gaussian(24, 64))
    tool("gen", "w.npy", "--weights-only")
    assert "would be lost" in report("gen", *TWO_SHAPES, "-o", "w.opscope", status=2)["error"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--shape 8x8", "--shape needs --format"),
        ("--shape 8x8 --format auto", "--shape needs --format"),
        ("--shape 8 --format int8", "'8' is not a shape"),
        ("--shape 8x0 --format int8", "'8x0' is not a shape"),
        ("--shape 8x8, --format int8", "'' is not a shape"),
        ("--shape 8x8,4x4,8X8 --format int8", "8x8 is listed twice"),
        ("--shape 8x8 --shape 8x8 --format int8", "8x8 is listed twice"),
        ("--shape 1000000x1000000 --format int8", "past the limit"),
        ("--shape 8x8 --format int9", "unknown format 'int9'"),
        ("--shape 8x8 --format int8,scales=f64", "unknown storage"),
        ("--shape 8x8 --format int8,columns=2", "unknown storage"),
        ("--shape 8x8 --format lowrank-2,column-scales", "unknown storage"),
        ("--shape 8x8 --format int8+outliers,columns=9", "8x8: it has too few columns"),
        ("--shape 8x8 --format lowrank", "as in lowrank-64"),
        ("--shape 8x8 --format Q4_K_M", "give one ggml type"),
        ("--shape 8x8 --format iq2_xs", "there are no kernels for 'iq2_xs'"),
        ("--shape 8x8 --format int8 --dtype f16", "--dtype is about weights"),
        ("--shape 8x8 --format int8 --max-error 0.1", "--max-error is about weights"),
        ("--shape 8x8 --format int8 --weights-only", "--weights-only is about weights"),
        ("--shape 8x8 --format int8 --calibration x.npy", "--calibration is about weights"),
        ("--shape 8x8,4x4 w.raw", "a raw file has one shape"),
        ("--shape 8x8 w.raw --format q4_k", "cannot quantize to 'q4_k'"),
    ],
)
def test_bad_requests(line, complaint):
    assert complaint in report("gen", *line.split(), status=2)["error"]
    assert not list(Path().glob("*.opscope"))
