"""Which tests run in each tier, which skips fail, and how the sweeps' samples rotate."""

import os
import re
import sys
from pathlib import Path

import pytest
from support.helpers import SOURCE, run, sample_of


def run_pytest(source, *options, status=0, **variables):
    Path("test_it.py").write_text(f"import pytest\n{source}")
    environment = {key: value for key, value in os.environ.items() if "OPSCOPE_TEST" not in key}
    environment |= {"PYTHONPATH": str(SOURCE / "tests"), **variables}
    command = (sys.executable, "-m", "pytest", "-p", "support.tiers", "test_it.py", *options)
    done = run(*command, env=environment, status=status)
    return done.stdout + done.stderr


def test_full_tests_run_only_when_asked_for():
    source = "def test_quick(): pass\n@pytest.mark.full\ndef test_slow(): pass"
    assert "1 passed, 1 deselected" in run_pytest(source)
    assert "2 passed" in run_pytest(source, "--full")


@pytest.mark.parametrize(
    "skip",
    [
        "def test_a(): pytest.skip({!r})",
        "@pytest.mark.skipif(True, reason={!r})\ndef test_a(): pass",
        "pytest.skip({!r}, allow_module_level=True)",
    ],
)
def test_only_absent_hardware_excuses_a_strict_skip(skip):
    lacks_tool, lacks_gpu = skip.format("there is no cmake"), skip.format("absent hardware: a GPU")
    is_module = "module" in skip
    assert "1 skipped" in run_pytest(lacks_tool, status=5 if is_module else 0)
    assert "1 skipped" in run_pytest(lacks_gpu, "--strict-skips", status=5 if is_module else 0)
    output = run_pytest(lacks_tool, "--strict-skips", status=2 if is_module else 1)
    assert "forbids this skip: there is no cmake" in output


def test_the_seed_is_printed_and_can_be_given():
    source = "def test_a(): pass"
    assert re.search(r"OPSCOPE_TEST_SEED=\d+\.", run_pytest(source))
    assert "OPSCOPE_TEST_SEED=41." in run_pytest(source, OPSCOPE_TEST_SEED="41")
    assert "whole number" in run_pytest(source, status=4, OPSCOPE_TEST_SEED="soon")


def test_consecutive_seeds_cover_a_sweep():
    samples = [sample_of(range(10), 3, seed) for seed in (7, 8, 9)]
    assert sorted(item for sample in samples for item in sample) == list(range(10))
