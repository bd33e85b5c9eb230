"""The command line: opscope-gen's PATH, and what --help says."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support.helpers import gaussian, report, tool

COMMANDS = ("list", "show", "verify", "prune", "merge", "key", "export")
HELPS = [("gen",), ("run",), ("probe",), ("cache",), *(("cache", name) for name in COMMANDS)]


@pytest.mark.parametrize(
    "line",
    [
        "w.npy --weights-only -o out",
        "--weights-only -o out w.npy",
        "--weights-only w.npy -o out",
        "--weights-only -o out -- w.npy",
    ],
)
@pytest.mark.parametrize("environment", [{}, {"POSIXLY_CORRECT": "1"}])
def test_a_path_is_the_same_as_the_tensor_option(line, environment):
    np.save("w.npy", gaussian(8, 64))
    tool("gen", "--tensor", "w.npy", "--weights-only", "-o", "expected")
    tool("gen", *line.split(), env=os.environ | environment)
    assert Path("out/weights.opw").read_bytes() == Path("expected/weights.opw").read_bytes()


def test_a_path_after_two_dashes_may_look_like_an_option():
    np.save("--explain.npy", gaussian(8, 64))
    tool("gen", "--weights-only", "-o", "out", "--", "--explain.npy")
    assert Path("out/weights.opw").exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("a.npy", "--tensor", "b.npy"), "given twice, as 'a.npy' and as --tensor 'b.npy'"),
        (("--tensor", "b.npy", "a.npy"), "given twice, as 'a.npy' and as --tensor 'b.npy'"),
        (("a.npy", "-q", "b.npy"), "two paths were given, 'a.npy' and 'b.npy'"),
        (("a.npy", "--html", "./a.npy"), "--html: PATH also names"),
        (("",), "no weights were given"),
        ((), "no weights were given"),
    ],
)
def test_the_weights_are_given_exactly_once(arguments, complaint):
    assert complaint in report("gen", *arguments, status=2)["error"]
    assert not list(Path().glob("*.opscope"))


@pytest.mark.parametrize("words", HELPS, ids=" ".join)
def test_help_is_in_titled_groups_that_fit_100_columns(words):
    text = tool(*words, "--help").stdout
    assert max(len(line) for line in text.splitlines()) <= 100
    groups = [block for block in text.split("\n\n") if re.search(r"^  -", block, re.MULTILINE)]
    assert groups
    for group in groups:
        assert re.match(r"[A-Z].*:\n  -", group)
        assert len(re.findall(r"^  -", group, re.MULTILINE)) <= 10


@pytest.mark.parametrize("words", HELPS, ids=" ".join)
def test_the_examples_in_help_parse(words):
    examples = re.findall(r"^  opscope-(.*)", tool(*words, "--help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        tool(*shlex.split(example), "--help")  # every option and value is checked first
