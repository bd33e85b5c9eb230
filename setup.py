"""Builds the package's extension, which holds the built-in kernels.

They are generated and verified by the ordinary build, which this runs. OPSCOPE_BUILD may name the
folder of one that is finished already.
"""

import os
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent
ARCHIVES = (
    "libintegrations.a",
    "libpack.a",
    "libpacking.a",
    "builtin-kernels/lib/libopscope-builtin.a",
    "builtin-kernels/lib/libopscope.a",
)


def run(*command: str | Path, folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError) as failure:
        raise SystemExit(
            f"{failure}\nBuilding opscope needs what building opscope-gen does. On Debian or "
            "Ubuntu, scripts/setup.sh installs that. A wheel needs none of it."
        ) from None


def build_archives(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not (SOURCE / "configure").exists():
        run("autoreconf", "--install", folder=SOURCE)
    if not (folder / "Makefile").exists():
        options = ("--quiet", "--without-cuda", "--without-vulkan")
        flags = f"CFLAGS={os.environ.get('CFLAGS', '-O3')}"
        run("sh", os.path.relpath(SOURCE / "configure", folder), *options, flags, folder=folder)
    run("make", "-s", f"-j{len(os.sched_getaffinity(0))}", *ARCHIVES[:-1], folder=folder)
    return folder


class BuildWithKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        finished = os.environ.get("OPSCOPE_BUILD")
        build = Path(finished or build_archives(Path(self.build_temp, "kernels").resolve()))
        ext.include_dirs.append(str(build))
        ext.extra_objects = [str(build / archive) for archive in ARCHIVES]
        self.force = True  # it cannot tell whether a header or an archive has changed
        super().build_extension(ext)


setup(
    cmdclass={"build_ext": BuildWithKernels},
    ext_modules=[
        Extension(
            "opscope._native",
            sorted(map(str, Path("python/native").glob("*.c"))),
            include_dirs=[".", "runtime"],
            extra_compile_args=["-fvisibility=hidden", "-D_GNU_SOURCE"],
            extra_link_args=["-Wl,--gc-sections,--exclude-libs,ALL,--strip-debug"],
            libraries=["m"],
            py_limited_api=True,
        )
    ],
)
