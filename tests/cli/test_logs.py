"""A name from a file cannot pass for a line of a program's own."""

import numpy as np
from support.helpers import BRIEF, gaussian, tool

FORGED = "::error::forged"


def assert_not_forged(done):
    text = done.stdout + done.stderr
    assert FORGED in text
    assert not any(line.lstrip().startswith(FORGED) for line in text.splitlines())


def test_a_newline_in_a_name_starts_no_line():
    np.savez("w.npz", **{f"w\n{FORGED}": gaussian(8, 32), f"bias\n{FORGED}": np.ones(8)})
    assert_not_forged(tool("probe", "w.npz"))
    job = ("gen", "--tensor", "w.npz", *BRIEF)
    assert_not_forged(tool(*job, "--format", "int2", "--max-error", "0.001", status=1))
    assert_not_forged(tool(*job))
    assert_not_forged(tool("run", "w.opscope", "--verify"))
