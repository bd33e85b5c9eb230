"""Shards divide the searches, and their merged caches cover the whole run."""

from pathlib import Path

import numpy as np
import pytest
from support.entries import edit_search, entries, spoil_objects
from support.helpers import error, gaussian, multiply, product, report, tool

# The third has the shape of the first two and another format, which no shard can foresee.
MODEL = {
    "a": gaussian(32, 64),
    "b": gaussian(32, 64, seed=1),
    "c": np.sign(gaussian(32, 64, seed=2)),
    "d": gaussian(16, 32),
}
OPTIONS = ("--tensor", "m.npz", "--batch", "1,4", "--time-limit", "0")


@pytest.fixture(autouse=True)
def _model(_isolated):
    np.savez("m.npz", **MODEL)


def run_shard(index, count):
    folder = Path(f"shard{index}")
    folder.mkdir(exist_ok=True)
    if not (folder / "objects").exists():
        (folder / "objects").symlink_to(Path("cache/objects").resolve())
    return report("gen", *OPTIONS, "--shard", f"{index}/{count}", "--cache-dir", folder)


def searches(cache):
    return [search["key"] for search in report("cache", "list", "--cache-dir", cache)["searches"]]


@pytest.mark.full
@pytest.mark.parametrize("count", [3, 6])
def test_merged_shards_leave_nothing_to_tune(count):
    shards = [run_shard(index, count) for index in range(1, count + 1)]
    assert [entry["shard"] for entry in shards] == [
        {"index": i + 1, "count": count} for i in range(count)
    ]
    assert not list(Path().glob("*.opscope"))
    folders = [f"shard{index}" for index in range(1, count + 1)]
    found = [key for folder in folders for key in searches(folder)]
    assert len(found) == len(set(found)) == 6
    assert max(len(searches(folder)) for folder in folders) < 6 / 2 + 1

    tool("cache", "merge", *folders[1:])
    assert "without --cache-only" in tool("gen", *OPTIONS, "--cache-only", status=1).stderr
    tool("cache", "merge", *folders)
    whole = report("gen", *OPTIONS)
    outcomes = {
        (entry["cache"], entry["tried"])
        for tensor in whole["tensors"]
        for entry in tensor["kernels"]
    }
    assert outcomes == {("hit", 0)}
    x = gaussian(3, 64)
    assert error(multiply(x, "--name", "c", bundle="m.opscope"), product(x, MODEL["c"])) < 0.02


def test_a_shard_that_is_in_the_cache_does_nothing():
    first, again = run_shard(1, 2), run_shard(1, 2)
    assert [each["name"] for each in again["tensors"]] == [
        kernel["name"] for kernel in first["tensors"]
    ]
    assert {each["cache"] for tensor in again["tensors"] for each in tensor["kernels"]} == {"hit"}


@pytest.mark.parametrize("share", ["0/2", "3/2", "2", "1/0", "a/b", "1/2/3", "-1/2"])
def test_a_bad_share_is_refused(share):
    assert "I from 1 to N" in tool("gen", *OPTIONS, "--shard", share, status=2).stderr


def test_a_shard_with_nowhere_to_put_its_work_fails():
    assert (
        "m.npz" in tool("gen", *OPTIONS, "--shard", "1/2", "--cache-dir", "m.npz", status=4).stderr
    )


def test_a_merge_copies_no_compiled_objects():
    options = (*OPTIONS, "--name", "d", "--batch", "4")
    tool("gen", *options, "--shard", "1/1", "--cache-dir", "other")
    spoil_objects("other")
    tool("cache", "merge", "other", "--cache-dir", "merged")
    assert not entries("objects", "merged")
    done = tool("gen", *options, "--cache-only", "--cache-dir", "merged")
    assert "rejected" not in done.stderr


def test_the_more_complete_search_wins_a_merge_in_either_order():
    options = (*OPTIONS, "--name", "d", "--batch", "4")
    tool("gen", *options)
    tool("cache", "merge", "cache", "--cache-dir", "greater")
    edit_search(entries("searches", "greater")[0], effort=2, finalists=["untuned"])
    assert report("cache", "merge", "cache", "--cache-dir", "greater")["replaced"] == 0
    assert report("cache", "merge", "greater")["replaced"] == 1
    assert report("gen", *options)["tensors"][0]["kernels"][0]["kernel"] == "untuned"


def test_a_merge_leaves_out_what_is_damaged_and_refuses_what_is_absent():
    tool("gen", *OPTIONS, "--name", "d", "--batch", "4")
    (search,) = entries("searches")
    search.write_bytes(search.read_bytes()[:-1])
    done = tool("cache", "merge", "cache", "--cache-dir", "merged")
    assert search.name in done.stderr
    assert not searches("merged")
    assert (
        "nowhere"
        in tool("cache", "merge", "cache", "nowhere", "--cache-dir", "new", status=2).stderr
    )
    assert not Path("new").exists()
