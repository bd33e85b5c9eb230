"""A pytest plug-in for the two tiers of tests, the sweeps' seed, and the skips that CI allows."""

import os
import subprocess
from pathlib import Path

import pytest

ABSENT_HARDWARE = "absent hardware: "
ABSENT_DATA = "absent data: "  # other people's files, which no script can install


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")
    parser.addoption(
        "--strict-skips",
        action="store_true",
        help="fail a test that skips for anything that could have been installed",
    )


def seed_from_commit():
    """0 where there is no checkout, or no git."""
    command = "git rev-parse --verify -q HEAD"
    here = Path(__file__).parent
    commit = subprocess.run(command, shell=True, cwd=here, capture_output=True, check=False).stdout
    return int(commit[:6] or "0", 16)


def pytest_configure(config):
    config.addinivalue_line("markers", "full: slow, or needs what only setup.sh --full installs")
    config.addinivalue_line("markers", "unsanitized: .ci/run runs it on the ordinary build")
    # The environment carries it to pytest's workers and to the C tests.
    seed = os.environ.setdefault("OPSCOPE_TEST_SEED", str(seed_from_commit()))
    if not seed.isdecimal():
        raise pytest.UsageError(f"OPSCOPE_TEST_SEED must be a whole number, not {seed!r}")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def fail_if_wrongly_skipped(config, report):
    if not report.skipped or not config.getoption("strict_skips"):
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if not reason.startswith((ABSENT_HARDWARE, ABSENT_DATA)):
        report.outcome, report.longrepr = "failed", f"--strict-skips forbids this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_wrongly_skipped(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_wrongly_skipped(collector.config, (yield))


def pytest_terminal_summary(terminalreporter, config):
    tier = "Both tiers" if config.getoption("full") else "The quick tier; --full adds the rest"
    sample = f"sampled with OPSCOPE_TEST_SEED={os.environ['OPSCOPE_TEST_SEED']}"
    sweeps = "run whole" if os.environ.get("OPSCOPE_TEST_ALL") else sample
    terminalreporter.write_line(f"{tier}. Sweeps were {sweeps}.")
