"""Gives each test a folder and a cache of its own, and prints the closing count."""

import importlib
import os
import signal
from unittest import mock

import pytest


def calm_openblas():
    """Its idle threads spin for a tenth of a second, in each program and after each product.

    NumPy's products are too small to need them. The programs keep theirs, which sleep at once.
    """
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        importlib.import_module("numpy")
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"


def pytest_configure(config):
    calm_openblas()
    # A shell has its background jobs ignore SIGINT, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "cold: the test's cache has no objects from other tests")


@pytest.fixture(scope="session", autouse=True)
def run_folder(tmp_path_factory):
    """What pytest's workers share. Lavapipe keeps its compiled shaders there, for this run only."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["MESA_SHADER_CACHE_DIR"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def _isolated(request, tmp_path, run_folder, monkeypatch):
    """Compiled objects are named by their content, so sharing them changes only the time taken."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPSCOPE_CACHE_DIR", str(tmp_path / "cache"))
    if request.node.get_closest_marker("cold"):
        return
    shared = run_folder / "objects"
    shared.mkdir(0o700, exist_ok=True)
    (tmp_path / "cache").mkdir(0o700)
    (tmp_path / "cache/objects").symlink_to(shared)


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
