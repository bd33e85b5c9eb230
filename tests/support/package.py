"""Installs the Python package, with no network."""

import os
import shutil
import sys

from support.helpers import BUILD, SOURCE, run

FOLDERS = ("base", "docs", "integrations", "libpack", "probes", "python", "runtime", "weights")


def install_package(folder):
    """Installs from a copy of the sources, which is then removed, with this build's kernels."""
    source = folder / "source"
    for name in FOLDERS:
        shutil.copytree(SOURCE / name, source / name, copy_function=shutil.copyfile)
    for name in ("pyproject.toml", "setup.py", "LICENSE"):
        shutil.copyfile(SOURCE / name, source / name)
    run("chmod", "-R", "u+w", source)
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache")
    target = ("--python", sys.executable, "--target", folder / "site")
    settings = {**os.environ, "OPSCOPE_BUILD": str(BUILD)}
    run(sys.executable, "-m", "uv", "pip", "install", *options, *target, source, env=settings)
    shutil.rmtree(source)
    return folder / "site"
