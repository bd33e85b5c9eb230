"""Loads the simulated driver afresh for each test."""

import shutil

import pytest
from simulator import LIBRARY, Driver
from support.helpers import BUILD, SOURCE, run


@pytest.fixture(autouse=True)
def _default_devices(monkeypatch):
    monkeypatch.delenv("PTXSIM_DEVICES", raising=False)
    monkeypatch.delenv("PTXSIM_DRIVER_VERSION", raising=False)


@pytest.fixture
def driver():
    if not LIBRARY.exists():
        pytest.skip("this build was configured without CUDA")
    loaded = Driver()
    yield loaded
    loaded.close()


@pytest.fixture
def gpu(driver):
    return driver.start()


@pytest.fixture
def mutant_driver(driver, tmp_path):
    """Links and loads a simulator whose layout.c has one text replaced, or is as it is."""
    loaded = []

    def load(change):
        layout = (SOURCE / "ptxsim/instructions/layout.c").read_text()
        if change:
            assert layout.count(change[0]) == 1
            layout = layout.replace(*change)
        source, library = tmp_path / "layout.c", tmp_path / "mutant.so"
        source.write_text(layout)
        archive = shutil.copy(BUILD / "libptxsim.a", tmp_path)
        run("ar", "d", archive, "libptxsim_a-layout.o")
        whole = ("-Wl,-Bsymbolic,-s,--whole-archive", archive, "-Wl,--no-whole-archive", "-lm")
        run("cc", "-shared", "-fPIC", f"-I{SOURCE}", source, *whole, "-o", library)
        loaded.append(Driver(library))
        return loaded[-1]

    yield load
    for mutant in loaded:
        mutant.close()
