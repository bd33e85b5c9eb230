"""opscope-cache list, show, verify, prune and key."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from support.entries import edit_search, entries, read_entry, rewrite_entry, spoil_objects
from support.helpers import SOURCE, gaussian, report, snapshot, tool

pytestmark = pytest.mark.cold
OPTIONS = ("--tensor", "m.npz", "--batch", "1,4", "--time-limit", "0")


@pytest.fixture(scope="module")
def _tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    np.savez(folder / "m.npz", a=gaussian(32, 64), b=np.sign(gaussian(16, 32)))
    return folder, report("gen", *OPTIONS, "--cache-dir", "cache", cwd=folder)


@pytest.fixture
def tuned(_tuned):
    shutil.copytree(_tuned[0], ".", dirs_exist_ok=True)
    return _tuned[1]


def listed(*arguments):
    found = report("cache", "list", *arguments)["searches"]
    return [(search["rows"], search["format"], search["batch"]) for search in found]


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


def test_list_and_show_tell_what_the_run_found(tuned):
    whole = report("cache", "list")
    for search, kernel in zip(
        whole["searches"],
        [*tuned["tensors"][1]["kernels"], *tuned["tensors"][0]["kernels"]],
        strict=True,
    ):
        for member in ("kernel", "batch", "arch", "threads", "device", "activations"):
            assert search[member] == kernel[member]
        assert search["microseconds"] == pytest.approx(kernel["microseconds"])
    objects = entries("objects")
    assert whole["entries"]["objects"] == {
        "count": len(objects),
        "bytes": sum(path.stat().st_size for path in objects),
    }
    first = whole["searches"][0]
    assert re.search(
        rf"{first['key'][:12]} +16 x 32 +lut1,.*{first['kernel']}", tool("cache", "list").stdout
    )
    (shown,) = report("cache", "show", first["key"][:12])["searches"]
    assert first["kernel"] in [candidate["kernel"] for candidate in shown["candidates"]]
    assert re.search(rf"\* .* us  {first['kernel']}", tool("cache", "show", first["key"]).stdout)
    assert "no such search" in tool("cache", "show", "0" * 20, status=2).stderr


@pytest.mark.usefixtures("tuned")
def test_filters():
    assert (
        listed("--format", "int*")
        == listed("--shape", "32X64")
        == [(32, "int8", 1), (32, "int8", 4)]
    )
    assert listed("--batch", "4", "--target", "c") == [(16, "lut1", 4), (32, "int8", 4)]
    assert (
        listed("--arch", "sm_80") == listed("--threads", "999") == listed("--io-type", "f16") == []
    )


def test_an_absent_cache_is_empty_and_is_not_created():
    assert listed() == []
    tool("cache", "verify")
    tool("cache", "prune", "--all")
    assert "no finished search" in tool("cache", "export", status=2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "the command comes first"),
        ("--cache-dir x list", "the command comes first"),
        ("lsit", "unknown command 'lsit'"),
        ("list --remove", "unknown option"),
        ("list --target tpu", "unknown target"),
        ("list --arch avx", "not an architecture"),
        ("verify abc", "no such search"),
        ("list --shape 3", "not a shape"),
        ("show", "say which"),
        ("prune ../x", "not a search's key"),
        ("prune --max-size 3GB!", "not a size"),
        ("prune --older-than -1", "not a number"),
        ("merge", "name the caches"),
        ("key extra", "unexpected argument"),
    ],
)
def test_bad_arguments(arguments, complaint):
    done = tool("cache", *arguments.split(), "--json", status=2)
    assert complaint in json.loads(done.stdout)["error"]


@pytest.mark.usefixtures("tuned")
def test_verify_finds_damage_and_wrong_kernels():
    assert report("cache", "verify")["verified"]["device"] == 4
    (choice, *_) = entries("choices")
    choice.write_bytes(choice.read_bytes()[:-2])
    spoil_objects()
    before = snapshot("cache")
    problems = report("cache", "verify", "--batch", "4", status=1)["problems"]
    assert problems[0] == {
        "kind": "choices",
        "key": choice.name,
        "problem": "damaged",
        "removed": False,
    }
    assert ["Y[" in problem["problem"] for problem in problems[1:]] == [True, True]
    assert snapshot("cache") == before
    assert "verify --remove" in tool("cache", "export", status=1).stderr
    assert not Path("exported.opscope").exists()
    tool("cache", "verify", "--remove")
    # Where a tensor's two winners share an object, the second meets it compiled anew, and stays.
    left = [rows for rows, _, _ in listed()]
    assert len(left) == len(set(left))
    assert report("cache", "verify")["problems"] == []


@pytest.mark.usefixtures("tuned")
def test_prune_alone_takes_only_damage():
    (seed, later, *_) = entries("seeds")
    seed.write_bytes(b"half")
    rewrite_entry(later, read_entry(later), version=2)
    strangers = {"notes.txt", "seeds/notes.txt", f"seeds/{seed.name}.copy"}
    for name in strangers:
        Path("cache", name).write_text("text")
    before = snapshot("cache")
    assert report("cache", "prune", "--dry-run")["removed"] == {"count": 1, "bytes": 4}
    assert snapshot("cache") == before
    tool("cache", "prune")
    assert before.keys() - snapshot("cache").keys() == {f"seeds/{seed.name}"}
    tool("cache", "prune", "--all")
    assert snapshot("cache").keys() == strangers


@pytest.mark.usefixtures("tuned")
def test_prune_takes_what_meets_every_condition():
    for path in Path("cache").glob("*/*"):
        age(path, 40)
    tool("cache", "list")  # which is no use
    tool("gen", *OPTIONS, "--batch", "1", "-o", "other")
    tool("cache", "prune", "--older-than", "30", "--format", "int8")
    assert listed() == [(16, "lut1", 1), (16, "lut1", 4), (32, "int8", 1)]
    tool("cache", "prune", "--older-than", "30")
    assert listed() == [(16, "lut1", 1), (32, "int8", 1)]
    assert (
        report("gen", *OPTIONS, "--batch", "1", "-o", "third", "--bundle-name", "other")["compiled"]
        == 0
    )


@pytest.mark.usefixtures("tuned")
def test_prune_to_a_size_takes_objects_first():
    total = sum(len(content) for content in snapshot("cache").values())
    objects = entries("objects")
    age(objects[1], 2)
    age(entries("searches")[0], 9)
    assert report("cache", "prune", "--max-size", str(total - 1))["removed"]["count"] == 1
    assert set(objects) - set(entries("objects")) == {objects[1]}
    assert report("cache", "prune", "--max-size", "1K")["left"]["bytes"] <= 1024


@pytest.mark.usefixtures("tuned")
def test_prune_stale():
    (search, *others) = entries("searches")
    edit_search(search, subject={**json.loads(read_entry(search))["subject"], "tools": "older"})
    tool("cache", "prune", "--stale")
    assert entries("searches") == others


def test_the_key_follows_what_searches_depend_on():
    def key(*arguments):
        return tool("cache", "key", *arguments).stdout

    shutil.copytree(SOURCE / "templates/c", "c", copy_function=shutil.copyfile)
    assert re.fullmatch(r"opscope-[\w.-]+-[0-9a-f]{16}\n", key())
    assert key() == key("--cache-dir", "elsewhere") == key("--template-dir", "c")
    Path("c/gemm.c").write_text(Path("c/gemm.c").read_text() + "\n")
    assert (
        len(
            {
                key(),
                key("--threads", "7"),
                key("--arch", "native,portable"),
                key("--template-dir", "c"),
            }
        )
        == 4
    )
    assert not Path("cache").exists()


@pytest.mark.usefixtures("tuned")
def test_verify_keeps_a_search_when_the_fault_may_be_the_templates():
    Path("c").mkdir()
    epilogue = (SOURCE / "templates/c/epilogue.h").read_text()
    Path("c/epilogue.h").write_text(epilogue.replace("y, channel, n,", "y, channel, n - 1,"))
    before = listed()
    tool(
        "cache",
        "verify",
        "--template-dir",
        "c",
        "--remove",
        "--format",
        "int8",
        "--batch",
        "1",
        status=1,
    )
    assert listed() == before
