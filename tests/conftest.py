"""Gives each test a folder and a cache of its own, and prints the closing count."""

import importlib
import os
import re
import signal
from unittest import mock

import pytest

pytest_plugins = ["support.tiers"]

# Kernels are meant to hit guard pages, and huge requests to fail. The rest spares time: the
# compilers in our processes allocate far more than we do, and leak. The caller's options win.
ASAN_OPTIONS = (
    "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:allocator_may_return_null=1:detect_leaks=0:"
    f"malloc_context_size=0:quarantine_size_mb=8:{os.environ.get('ASAN_OPTIONS', '')}"
)

# What .ci/run has no time to run under the sanitizers, which double its cost.
LONG_MODULES = {
    *("architectures", "bundle", "cache", "choice", "cuda", "cuda_faults"),
    *("cuda_kernels", "cuda_kit", "end_to_end", "faults", "fuzz", "growth", "linking", "memory"),
    *("limits", "ulimit"),  # whose caps cannot be held there
    *("models", "mutation", "pitfalls", "probes", "ptxsim_cutlass", "python", "recipes"),
    *("guides", "swap", "swap_checks", "swap_names", "cuda_types", "kit_race"),
    *("calibrating", "compiling", "python_pack", "quantize_layers", "saving", "torch_attention"),
    *("vulkan", "vulkan_faults", "vulkan_kernels"),
}


def calm_openblas():
    """NumPy's products are too small to need its threads, which spin after each."""
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        importlib.import_module("numpy")


def pytest_configure(config):
    calm_openblas()
    os.environ["ASAN_OPTIONS"] = ASAN_OPTIONS
    # Background jobs ignore SIGINT, and under nohup SIGHUP. Programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    config.addinivalue_line("markers", "cold: the test's cache has no objects from other tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        module = item.path.stem.removeprefix("test_")
        if module in LONG_MODULES:
            item.add_marker("unsanitized")


@pytest.fixture(scope="session", autouse=True)
def run_folder(tmp_path_factory):
    """What pytest's workers share. Lavapipe keeps its compiled shaders there, for this run only."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["MESA_SHADER_CACHE_DIR"] = str(folder)
    # Without this, lavapipe makes a folder in /tmp, and crashes if another process does so too.
    os.environ["XDG_RUNTIME_DIR"] = str(folder)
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


@pytest.fixture(autouse=True)
def _sanitizers_find_nothing(run_folder, monkeypatch):
    """A report from a worker would otherwise pass for a candidate's crash."""
    log = run_folder / f"sanitizer-{os.getpid()}"
    monkeypatch.setenv("ASAN_OPTIONS", f"{ASAN_OPTIONS}:log_path='{log}'")
    monkeypatch.setenv("UBSAN_OPTIONS", f"print_stacktrace=1:log_path='{log}'")
    yield
    reports = ""
    for file in run_folder.glob(f"{log.name}.*"):
        reports += file.read_text(errors="replace")
        file.unlink()
    assert not re.search("ERROR|runtime error", reports), reports


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
