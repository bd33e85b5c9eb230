"""Loads the simulated driver afresh for each test."""

import pytest
from simulator import LIBRARY, Driver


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
