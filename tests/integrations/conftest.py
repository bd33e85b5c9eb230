"""The plug-ins' tests need a real host, which only the full tier builds."""

import os

import pytest
from ggml_host import LLAMA, PLUGIN, Ggml


@pytest.fixture(scope="session")
def llama():
    """The folder of llama.cpp's programs and libraries."""
    if not PLUGIN.exists() or not (LLAMA / "bin/llama-bench").exists():
        pytest.skip("there is no llama.cpp with the plug-in; scripts/setup.sh --full builds both")
    # Other tests share the cores, and a thread that spins at a barrier would keep one from them.
    os.environ["OMP_WAIT_POLICY"] = "passive"
    return LLAMA / "bin"


@pytest.fixture(scope="session")
def ggml(llama):
    """With the plug-in loaded into this process."""
    host = Ggml(llama)
    assert host.load_plugin()
    return host
