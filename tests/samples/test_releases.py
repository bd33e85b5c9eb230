"""What earlier releases stored still opens, and what was written against them still works."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import store
from support.gpus import needs_cuda
from support.helpers import (
    BUILD,
    SOURCE,
    decode,
    error,
    gaussian,
    multiply,
    needs_x86_64,
    product,
    report,
    run,
    tool,
)
from support.lavapipe import lavapipe, needs_vulkan

ARCHIVES = sorted((SOURCE / "tests/samples").glob("*.tar.xz"))
HEADERS = {"opscope.h": "runtime", "opscope_table.h": "runtime", "opscope_pack.h": "libpack"}
TARGETS = [
    "cpu",
    pytest.param("cuda", marks=needs_cuda),
    pytest.param("vulkan", marks=needs_vulkan),
]


def facts_of(archive):
    return json.loads(run("tar", "-xOf", archive, "./facts.json").stdout)


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def sample(request):
    """Unpacks one into old/, and returns its facts."""
    run("tar", "-xf", request.param, "--one-top-level=old", "--no-same-owner")
    shutil.copy("old/w.npy", ".")
    return facts_of(request.param)


def test_each_format_version_of_today_has_a_sample():
    stored = {pair for archive in ARCHIVES for pair in facts_of(archive)["versions"].items()}
    assert set(store.versions().items()) <= stored, "run tests/samples/store.py"


@pytest.mark.parametrize("target", TARGETS)
def test_packed_weights_hold_the_same_values(sample, target):
    for file, name, digest in sample["decoded"]:
        assert store.decoded_digest(f"old/{file}", name, target) == digest, name


@needs_x86_64
@pytest.mark.parametrize("target", TARGETS)
def test_a_bundle_runs(sample, target, monkeypatch):
    if target == "vulkan":
        for name, value in lavapipe().items():
            monkeypatch.setenv(name, value)
    bundle, x = "old/model.opscope", gaussian(5, 70, seed=1)
    tool("run", bundle, "--target", target, "--verify")
    y = multiply(x, "--target", target, bundle=bundle)
    assert error(y, product(x, decode(bundle=bundle))) < 0.02


@needs_x86_64
@pytest.mark.parametrize("name", ["int4-g32", "int4-g32+outliers"])
def test_open_plans_run(name):
    run("tar", "-xf", SOURCE / "tests/samples/table-4.tar.xz", "--no-same-owner")
    asked, x = ("--name", name, "--target", "cpu"), gaussian(5, 70, seed=1)
    y = multiply(x, *asked, "--kernels", "open-library", bundle="open.opscope")
    assert error(y, product(x, decode(*asked, bundle="open.opscope"))) < 0.02


def test_programs_and_kernels_link_with_todays_libraries(sample):
    bundle = Path("old/model.opscope")
    tool("gen", *store.JOB, "-o", "today")
    run("cc", "-c", f"-I{bundle}/include", *bundle.glob("src/*.c"))
    libraries = ("-Ltoday/lib", "-Wl,-rpath,today/lib", "-lopscope-pack", "-lopscope")
    for name in ("linear", "packing"):
        run(
            "cc",
            f"old/{name}.c",
            f"-I{bundle}/include",
            *Path().glob("*.o"),
            *libraries,
            "-o",
            name,
        )
    np.load("w.npy").tofile("w.f32")
    with Path("w.f32").open("rb") as floats:
        printed = run("./linear", bundle / "weights.opw"), run("./packing", 20, 70, stdin=floats)
    wanted = np.load("w.npy").sum(1)
    for done in printed:
        assert error(np.array(done.stdout.split(), float), wanted) < 0.03


@pytest.mark.parametrize("target", TARGETS)
def test_todays_kernels_run_stored_weights(sample, target):
    settings = lavapipe() if target == "vulkan" else None
    tool("gen", *store.JOB, "--target", target, "-o", "today", env=settings)
    weights, x = "old/model.opscope/weights.opw", gaussian(5, 70, seed=1)
    y = multiply(x, "--kernels", "today", "--target", target, bundle=weights, env=settings)
    assert error(y, product(x, decode(bundle=weights))) < 0.02


@needs_cuda
@needs_vulkan
def test_a_cache_opens_whole(sample):
    count = sum(entry.is_file() for entry in Path("old/cache").rglob("*"))
    listed = report("cache", "list", "--cache-dir", "old/cache")
    assert {entry["target"] for entry in listed["searches"]} == set(store.TARGETS)
    assert sum(kind["count"] for kind in listed["entries"].values()) == count
    assert report("cache", "prune", "--cache-dir", "old/cache")["removed"]["count"] == 0
    assert report("cache", "merge", "old/cache")["unreadable"] == 0
    # A kernel's name is all that a search or a lock file keeps of it.
    exported = report("cache", "export", "-o", "lib.opscope", env=lavapipe())["plans"]
    assert {(entry["target"], entry["kernel"]) for entry in exported} >= {
        (entry["target"], entry["kernel"]) for entry in listed["searches"]
    }


def test_a_lock_file_keeps_its_devices(sample):
    before = json.loads(Path("old/model.lock").read_text())["devices"]
    tool("gen", *store.JOB, "--threads", "3", "--lock", "old/model.lock")
    after = json.loads(Path("old/model.lock").read_text())["devices"]
    assert before.items() < after.items()


def test_a_report_is_a_baseline(sample):
    gated = report("gen", *store.JOB, "--baseline", "old/report.json", "--speed-tolerance", "off")
    assert {entry["outcome"] for entry in gated["baseline"]["comparisons"]} >= {"passed"}


def test_no_option_or_report_field_is_gone(sample):
    assert set(sample["options"]) <= set(store.options())
    assert set(sample["fields"]) <= set(store.report_fields())


def test_no_python_name_or_parameter_is_gone(sample):
    assert set(sample["python"]) <= set(store.python_interface())


def declarations(folders):
    """The headers' constants and top-level declarations, with no comments or spacing."""
    source = "".join(f'#include "{folder}/{name}"\n' for name, folder in folders.items())
    text = run("cc", "-E", "-P", "-dD", f"-I{folders['opscope.h']}", "-", input=source).stdout
    constants = re.findall(r"^#define (OPSCOPE_(?!TABLE_VERSION).*)", text, re.MULTILINE)
    code = " ".join(re.sub(r"(?m)^#.*", "", text).split())
    found = re.findall(r"(?:[^;{]|\{(?:[^{}]|\{[^{}]*\})*\})*;", code)
    return constants + [
        declaration.strip() for declaration in found if "opscope_" in declaration.lower()
    ]


def test_the_headers_have_only_grown(sample):
    today = declarations({name: SOURCE / folder for name, folder in HEADERS.items()})
    for old in declarations(dict.fromkeys(HEADERS, "old/model.opscope/include")):
        members, brace, name = old.rpartition("}")
        # The driver copies only as much of a launch as the kernel declares.
        may_grow = re.search(
            r"enum|size_t size;|opscope_(plan|step|module);$"
            r"|^struct opscope_(kernel_table|cuda_launch)",
            old,
        )
        grown = (
            declaration
            for declaration in today
            if declaration.startswith(members.strip()) and declaration.endswith(brace + name)
        )
        assert old in today or (may_grow and any(grown)), old


def symbols(*arguments):
    return set(run("nm", "--defined-only", "--format=just-symbols", *arguments).stdout.split())


@pytest.mark.parametrize(
    ("header", "library", "others"),
    [
        ("runtime/opscope.h", ".libs/libopscope", {"opscope_set_error"}),
        ("libpack/opscope_pack.h", "libopscope-pack", set()),
    ],
)
def test_a_library_exports_its_header_and_no_more(header, library, others):
    text = (SOURCE / header).read_text()
    promised = {*re.findall(r"^OPSCOPE_API [^(]*?(opscope_\w+)\(", text, re.MULTILINE), *others}
    assert symbols("-D", BUILD / f"{library}.so.0") == promised
    listed = (SOURCE / f"debian/{Path(library).name}0.symbols").read_text()
    assert set(re.findall(r"(\w+)@Base", listed)) == promised
    archived = {name for name in symbols("-g", BUILD / f"{library}.a") if not name.endswith(":")}
    assert promised <= archived
    # The runtime's objects call one another, but the packer's are merged into one.
    assert all("opscope_" in name for name in archived) if others else archived == promised
