"""The guides that need no network work as they are written, and show what the programs print."""

import os
import re
from pathlib import Path

import pytest
from guides import follow, with_outputs
from support.helpers import BUILD, SOURCE
from support.package import install_package

# Figures, units, devices and kernels' names differ between machines and runs.
MACHINE_SPECIFIC = re.compile(
    r"Device: .*|\S*\d\S*|\b(?:[num]?s|untuned|avx-vnni|neon|portable)\b", re.ASCII
)


@pytest.fixture
def follow_guide(tmp_path, monkeypatch):
    """Returns each command's output, by command. opscope-gen is made to tune briefly."""
    wrapper = tmp_path / "bin/opscope-gen"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec "{BUILD}/opscope-gen" "$@" --effort quick\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{BUILD}:{os.environ['PATH']}")
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # a reader is not inside `make check`

    def run_guide(name):
        results = follow((SOURCE / "docs/guides" / name).read_text("utf-8"), tmp_path)
        for step, output in results:
            assert bool(step.documented_output) == bool(output), f"{step.command}\n{output}"
            assert is_shown(step.documented_output, output), f"{step.command} prints:\n{output}"
        return {step.command: output for step, output in results}

    return run_guide


def is_shown(documented, actual):
    """Whether the documented words all appear, in order. A busy machine adds notes of its own."""
    actual_words = iter(MACHINE_SPECIFIC.sub("", actual).split())
    return all(word in actual_words for word in MACHINE_SPECIFIC.sub("", documented).split())


def test_a_first_kernel(follow_guide):
    outputs = follow_guide("first-kernel.md")
    assert "format: int4," in outputs["opscope-gen w.npy"]
    assert float(outputs["python3 check.py"].split()[-1]) < 0.01


@pytest.mark.full
def test_linking(follow_guide, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(install_package(tmp_path)))
    outputs = "".join(follow_guide("linking.md").values())
    counts = re.findall(r"^(\d+) of 1000 right", outputs, re.MULTILINE)
    numpy, pkg_config, cmake, python = map(int, counts)
    assert pkg_config == cmake == python
    assert abs(python - numpy) <= 5


def test_outputs_are_written_back_under_their_commands():
    guide = (
        "Save this as `a`:\n\n```\nnew\n```\n\n```console\n$ cat \\\n  a\nold\n$ true\nold\n```\n"
    )
    updated = with_outputs(guide, follow(guide, Path()))
    assert updated.endswith("```console\n$ cat \\\n  a\nnew\n$ true\n```\n")


def test_a_failing_command_stops_a_guide():
    with pytest.raises(RuntimeError, match=r"this failed: false \| cat"):
        follow("```console\n$ true\n$ false | cat\n$ true\n```\n", Path())
