"""Installs the Python package, with no network."""

import shutil
import sys

from support.helpers import SOURCE, run


def install_package(folder):
    """Installs from a copy of the sources, which is then removed."""
    source = folder / "source"
    for name in ("python", "runtime", "docs"):
        shutil.copytree(SOURCE / name, source / name, copy_function=shutil.copyfile)
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copyfile(SOURCE / name, source / name)
    run("chmod", "-R", "u+w", source)
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache")
    target = ("--python", sys.executable, "--target", folder / "site")
    run(sys.executable, "-m", "uv", "pip", "install", *options, *target, source)
    shutil.rmtree(source)
    return folder / "site"
