"""The cache is hit when nothing has changed, and never otherwise."""

import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.entries import edit_search, entries, read_entry, rewrite_entry
from support.helpers import (
    BUILD,
    SOURCE,
    decode,
    error,
    gaussian,
    multiply,
    product,
    report,
    snapshot,
    tool,
    write_bin,
)

pytestmark = pytest.mark.cold
QUICK = ("--tensor", "w.bin", "--batch", "4", "--effort", "quick")


def tune(*arguments):
    whole = report("gen", *QUICK, *arguments)
    return whole, whole["tensors"][0]["kernels"][0]


@pytest.fixture
def first():
    write_bin("w.bin", gaussian(48, 96))
    whole, kernel = tune()
    assert kernel["cache"] == "miss"
    assert whole["compiled"] > kernel["tried"] > 1
    return kernel


def test_repeat_compiles_nothing_and_leaves_the_bundle_alone(first):
    written = Path("w.opscope/weights.opw").stat().st_mtime_ns
    whole, kernel = tune()
    assert whole["compiled"] == 0
    assert kernel == pytest.approx({**first, "cache": "hit", "tried": 0})
    assert Path("w.opscope/weights.opw").stat().st_mtime_ns == written
    before = snapshot("w.opscope")
    shutil.rmtree("w.opscope")
    assert tune("--cache-only")[0]["compiled"] == 0
    assert snapshot("w.opscope") == before


@pytest.mark.usefixtures("first")
def test_other_weights_of_the_shape_share_the_search():
    write_bin("w.bin", gaussian(48, 96, seed=1))
    whole, kernel = tune()
    assert (whole["compiled"], kernel["cache"]) == (0, "hit")
    np.testing.assert_allclose(decode(), gaussian(48, 96, seed=1), atol=0.05)


@pytest.mark.full
@pytest.mark.usefixtures("first")
@pytest.mark.parametrize(
    "change",
    [
        "--transpose",
        "--batch 5",
        "--max-error 0.2",
        "--threads 7",
        "--io-type f16",
        "--activations float",
        "--effort normal",
    ],
)
def test_changed_options_miss(change):
    whole, kernel = tune(*change.split())
    assert kernel["cache"] == "miss"
    assert not whole["bundle"]["was_up_to_date"] or change == "--effort normal"
    assert tune(*change.split())[1]["cache"] == "hit"


@pytest.mark.full
@pytest.mark.usefixtures("first")
def test_changed_template_misses_and_is_used():
    shutil.copytree(SOURCE / "templates", "templates", copy_function=shutil.copyfile)
    assert tune("--template-dir", "templates")[1]["cache"] == "hit"
    with Path("templates/c/gemm.c").open("a") as template:
        template.write("/* edited */\n")
    assert tune("--template-dir", "templates")[1]["cache"] == "miss"
    assert any(b"/* edited */" in text for text in snapshot("w.opscope/src").values())


@pytest.mark.full
@pytest.mark.usefixtures("first")
def test_changed_compiler_misses(monkeypatch):
    clang = re.search(r'CLANG_PROGRAM (".*")', (BUILD / "config.h").read_text())[1]
    wrapper = Path("other-clang").resolve()
    wrapper.write_text(f'#!/bin/sh\nexec {clang} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("OPSCOPE_CLANG", str(wrapper))
    whole, kernel = tune()
    assert kernel["cache"] == "miss"
    assert whole["compiled"] > kernel["tried"]


@pytest.mark.full
@pytest.mark.usefixtures("first")
def test_more_effort_carries_on_and_serves_less():
    resumed = tune("--effort", "normal")[0]
    assert 0 < resumed["tensors"][0]["kernels"][0]["tried"] >= resumed["compiled"] - 1
    assert tune()[1]["cache"] == "hit"
    # Another thread count takes the three best and the untuned, and tries at most two more.
    whole, kernel = tune("--effort", "normal", "--threads", "7")
    assert (kernel["cache"], kernel["tried"] <= 6) == ("miss", True)
    needs_new_table = kernel["kernel"] != resumed["tensors"][0]["kernels"][0]["kernel"]
    assert whole["compiled"] <= 2 + needs_new_table


@pytest.mark.full
def test_an_interrupted_search_resumes_but_is_no_result():
    write_bin("w.bin", gaussian(48, 96))
    deeper = ("--effort", "exhaustive", "--batch", "1")
    before = tune("--batch", "1")[1]
    command = [BUILD / "opscope-gen", *QUICK, *deeper, "-v"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        names = (line.split()[0] for line in process.stderr if line.endswith(" us\n"))
        timed = set()
        while (name := next(names)) not in timed:  # a finalist's second round
            timed.add(name)
        process.send_signal(signal.SIGINT)
    after = tune("--batch", "1", "--cache-only")[1]
    assert after == pytest.approx({**before, "cache": "hit", "tried": 0})
    everything = tune(*deeper, "--cache-dir", "empty")[1]["tried"]
    assert tune(*deeper)[1]["tried"] <= everything - len(timed)


def test_time_limit_ships_a_kernel_but_does_not_count_as_a_search():
    write_bin("w.bin", gaussian(48, 96))
    assert tune("--time-limit", "0")[1]["tried"] == 2
    assert tune()[1]["cache"] == "miss"


@pytest.mark.full
@pytest.mark.usefixtures("first")
@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry[:-1],
        lambda entry: entry[:-9] + b"\7" + entry[-8:],
        lambda entry: entry[:8] + b"\2" + entry[9:],
    ],
    ids=["truncated", "flipped", "another version"],
)
def test_damaged_entries_are_misses(damage):
    for name, entry in snapshot("cache").items():
        Path("cache", name).write_bytes(damage(entry))
    shutil.rmtree("w.opscope")
    whole, kernel = tune()
    assert kernel["cache"] == "miss"
    assert whole["compiled"] > kernel["tried"]
    tool("run", "w.opscope", "--verify")


@pytest.mark.full
def test_a_stale_record_gives_no_wrong_kernel():
    """Keys do not cover the generator's code, so a record may name what it no longer means."""
    weights, x = gaussian(48, 96), gaussian(5, 96, seed=1)
    write_bin("w.bin", weights)
    brief = ("--time-limit", "0")
    tune(*brief, "--format", "f16")
    (other,) = entries("searches")
    tune(*brief)
    (entry,) = set(entries("searches")) - {other}
    whole = read_entry(entry)
    for make_stale in (
        lambda: rewrite_entry(entry, read_entry(other)),
        lambda: edit_search(entry, finalists=["64x4096-m64-staged16k"], effort=3),
        lambda: edit_search(entry, finalists=[7], trials=None),
    ):
        rewrite_entry(entry, whole)
        make_stale()
        shutil.rmtree("w.opscope")
        assert tune(*brief)[1]["verified"] == "device"
        assert error(multiply(x), product(x, weights)) < 0.02


def test_unwritable_cache_is_one_warning():
    write_bin("w.bin", gaussian(48, 96))
    done = tool("gen", *QUICK, "--cache-dir", "w.bin/cache")
    assert done.stderr.count("will not be cached") == 1


def test_default_folders(monkeypatch):
    write_bin("w.bin", gaussian(48, 96))
    monkeypatch.delenv("OPSCOPE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for variable, folder in (("HOME", "home/.cache/opscope"), ("XDG_CACHE_HOME", "xdg/opscope")):
        monkeypatch.setenv(variable, str(Path(folder.split("/")[0]).resolve()))
        tune("--time-limit", "0")
        assert Path(folder).stat().st_mode & 0o777 == 0o700


@pytest.mark.full
def test_processes_share_an_empty_cache():
    write_bin("w.bin", gaussian(48, 96))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: tune("-o", f"out{i}"), range(8)))
    for i in range(8):
        tool("run", f"out{i}", "--verify")
    assert not list(Path("cache").rglob(".*"))
