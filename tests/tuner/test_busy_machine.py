"""Searches on a machine that a shim makes seem busy."""

import os
from pathlib import Path

import pytest
from support.helpers import BRIEF, SOURCE, gaussian, report, run, tool, write_bin


@pytest.fixture
def busy():
    write_bin("w.bin", gaussian(256, 512))
    shim = Path("busy.so").resolve()
    run(
        "cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", shim, SOURCE / "tests/tuner/busy_machine.c"
    )
    options = os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    return lambda way: os.environ | {"LD_PRELOAD": str(shim), "BUSY": way, "ASAN_OPTIONS": options}


def only_kernel(*options, **settings):
    (kernel,) = report("gen", "--tensor", "w.bin", *options, **settings)["tensors"][0]["kernels"]
    return kernel


@pytest.mark.full
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("batch", [2, 1024])
def test_stalls_reach_no_cached_time(busy, batch, threads):
    options = ("--batch", batch, "--threads", threads, "--effort", "quick", "--explain")
    made = report("gen", "--tensor", "w.bin", *options, env=busy("stalls"))
    (kernel,) = made["tensors"][0]["kernels"]
    assert kernel.get("contended", False) == (threads > 1)
    (search,) = made["searches"]
    times = [trial["microseconds"] for trial in search["candidates"]]
    assert len(times) == 3
    for microseconds in (*times, kernel["microseconds"], kernel["reference_microseconds"]):
        assert 0 < microseconds < 5e5  # a stall is 1e6
    assert "contended" not in Path("w.opscope/manifest.json").read_text()
    again = only_kernel(*options, "--cache-only")
    assert again["cache"] == "hit"
    assert again["microseconds"] == kernel["microseconds"]
    assert again.get("contended") == kernel.get("contended")


@pytest.mark.full
def test_waiting_for_a_core_is_no_hang(busy):
    assert only_kernel(*BRIEF, env=busy("starved"))["rejected"] == 0
    hung = tool("gen", "--tensor", "w.bin", *BRIEF, "--batch", "5", env=busy("hung"), status=1)
    assert "did not finish" in hung.stderr
