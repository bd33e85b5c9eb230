"""Runs each cmocka case as a test of its own."""

import os

import pytest
from support.helpers import BUILD, DATA, run

CASES = run(BUILD / "unit-tests", "--list").stdout.split()
SLOW = ("every_pair", "all_fp8", "integer_sums", "awkward")
SWEEP_OF_FORMATS = "every_format_ver"  # as slow, but the quick tier should try every kind of kernel


def with_marks(case):
    marks = [pytest.mark.full] if case.startswith(SLOW) else []
    if case.startswith((*SLOW, SWEEP_OF_FORMATS)):
        marks.append(pytest.mark.unsanitized)
    return pytest.param(case, marks=marks)


@pytest.mark.parametrize("case", [with_marks(case) for case in CASES])
def test_unit(case):
    settings = {key: value for key, value in os.environ.items() if key != "OPSCOPE_TEST_DATA"}
    if DATA.is_dir():
        settings["OPSCOPE_TEST_DATA"] = str(DATA)
    output = run(BUILD / "unit-tests", case, env=settings).stdout
    if f"[  SKIPPED ] {case}" in output:
        pytest.skip(output.partition("skipped: ")[2].partition("\n")[0] or "no reason was given")
    assert f"[       OK ] {case}" in output
