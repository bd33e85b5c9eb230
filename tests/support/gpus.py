"""The CUDA drivers that tests run on: the stand-in, and the same posing as a GPU."""

import os
import re

import pytest
from support.helpers import BUILD

STAND_IN, POSING_AS_GPU = BUILD / "ptxsim", BUILD / "ptxsim-as-gpu"
# One kernel for one architecture, for tests that are not about tuning.
ONE_KERNEL = ("--target", "cuda", "--arch", "sm_80", "--batch", "4", "--time-limit", "0")


def configured(name):
    """A variable that configure set."""
    return re.search(rf"^{name} =(.*)$", (BUILD / "Makefile").read_text(), re.MULTILINE)[1].strip()


HAS_CUDA = "#define WITH_CUDA 1" in (BUILD / "config.h").read_text()
needs_cuda = pytest.mark.skipif(not HAS_CUDA, reason="the CUDA target was configured out")


def driver(folder, **settings):
    """An environment whose libcuda.so.1 is the one in `folder`."""
    return {**os.environ, "LD_LIBRARY_PATH": str(folder), **settings}


def kernels(report):
    return report["tensors"][0]["kernels"]
