"""The CUDA drivers that tests run on: the stand-in, and the same posing as a GPU."""

import os
import re
from pathlib import Path

import pytest
from support.helpers import BUILD, SOURCE, run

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


def build_altered_gpu(folder, source, replaced):
    """Links the simulator, posing as a GPU, with a C file that stands in for some of its functions.
    `replaced` gives the names by which that file calls the simulator's own."""
    folder.mkdir(exist_ok=True)
    archive = folder / "renamed.a"
    renamed = (f"--redefine-sym={old}={new}" for old, new in replaced.items())
    run("objcopy", *renamed, BUILD / "libptxsim.a", archive)
    inputs = (SOURCE / source, "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive")
    exports = f"-Wl,-Bsymbolic,--version-script,{SOURCE / 'tests/ptxsim/as-gpu.map'}"
    run("cc", "-shared", "-fPIC", *inputs, exports, "-lm", "-o", folder / "libcuda.so.1")


def plant_cuda(template, old, new):
    """Changes a copy of a template, and returns the options that use it."""
    text = (SOURCE / "templates/cuda" / template).read_text()
    assert text.count(old) == 1
    path = Path("templates/cuda", template)
    path.parent.mkdir(parents=True)
    path.write_text(text.replace(old, new))
    return "--template-dir", "templates"


def kernels(report):
    return report["tensors"][0]["kernels"]
