"""The command line of the benchmark of whole models: python -m bench.llama models|run|report."""

import argparse
import hashlib
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import accuracy, loading, models, results, speed, tables
from .processes import BenchError
from .programs import IK_SETTINGS, ik_programs, llama_programs

PARTS = ("speed", "accuracy", "load")
QUICK_TYPE = "Q4_K_M"
LICENSES = "/usr/share/common-licenses"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("--llama", type=Path, required=True, metavar="DIR", help="holds llama.cpp's programs")
    add("--models", type=Path, default="build/llama-models", metavar="DIR", help="holds the GGUFs")
    add("--model", nargs="+", choices=models.NAMES, default=models.NAMES)
    add("--type", nargs="+", choices=models.TYPES)

    parser = argparse.ArgumentParser(prog="python -m bench.llama", description=__doc__)
    commands = parser.add_subparsers(required=True)
    making = commands.add_parser("models", parents=[common], help="make the missing GGUFs")
    making.set_defaults(command=make_models, quick=False)
    making.add_argument("--llama-source", type=Path, metavar="DIR", help="converts SmolLM2")

    running = commands.add_parser("run", parents=[common], help="measure what RESULTS lacks")
    running.set_defaults(command=run)
    add = running.add_argument
    add("results", type=Path, metavar="RESULTS", help="a JSON file")
    add("--ik", type=Path, metavar="DIR", help="holds ik_llama.cpp's llama-bench")
    add("--ik-flags", nargs="+", default=IK_SETTINGS, metavar="FLAGS", help="its settings to try")
    add("--build", type=Path, default="build", metavar="DIR", help="holds the plug-in")
    add("--kernels", metavar="DIRS", help="also run with this OPSCOPE_KERNELS")
    add("--text", type=Path, default=LICENSES, help="English to score: a file or a folder")
    add("--part", nargs="+", choices=(*PARTS, "f16"), default=PARTS)
    add("--threads", nargs="+", type=positive, help="(default: 1 2)")
    add("--rounds", type=positive, default=1, help="of the speed tests")
    add("--again", action="store_true", help="replace the figures that RESULTS already has")
    add("--quick", action="store_true", help=f"only {QUICK_TYPE}, 2 threads, and less text")

    reporting = commands.add_parser("report", help="print the tables")
    reporting.set_defaults(command=report)
    reporting.add_argument("results", type=Path, metavar="RESULTS")
    reporting.add_argument("--write", type=Path, metavar="PAGE", help="put them in this page")
    return parser.parse_args(argv)


def chosen_models(options: argparse.Namespace) -> list[models.Model]:
    types = options.type or ([QUICK_TYPE] if options.quick else models.TYPES)
    chosen = [m for m in models.MODELS if m.name in options.model and m.type in types]
    if not chosen:
        raise BenchError("none of those models comes in those types: only moe has MXFP4")
    return chosen


def make_models(options: argparse.Namespace) -> None:
    for model in chosen_models(options):
        models.make(model, options.models, options.llama, options.llama_source)
        print(model.path(options.models), flush=True)


def require(path: Path, remedy: str) -> Path:
    if not path.exists():
        raise BenchError(f"{path} is missing: {remedy}")
    return path.resolve()


def contents(paths: Iterable[Path]) -> bytes:
    files = sorted(path for path in paths if path.is_file() and not path.is_symlink())
    return b"".join(path.read_bytes() for path in files)


def digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(contents(paths)).hexdigest()[:16]


def text_files(text: Path) -> list[Path]:
    return list(text.iterdir()) if text.is_dir() else [text.resolve()]


def describe_setup(options: argparse.Namespace, plugin: Path) -> dict[str, str]:
    found = re.findall(
        r"(?:model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text()
    )
    cpu = "{2} (family {0}, model {1})".format(*found) if len(found) > 2 else platform.machine()
    setup = {"CPU": cpu, "plug-in": digest([plugin]), "text": digest(text_files(options.text))}
    for name, folder in ("llama.cpp", options.llama), ("ik_llama.cpp", options.ik):
        if folder:
            setup[name] = digest([folder / "llama-bench", *folder.glob("libggml-cpu*")])
    if options.kernels:
        folders = [require(Path(name), "check --kernels") for name in options.kernels.split(":")]
        setup["kernels"] = digest(path for folder in folders for path in folder.rglob("*.so"))
    return setup


def check_inputs(options: argparse.Namespace) -> None:
    """Fails now, rather than minutes into the run."""
    if max(options.threads) > (cores := len(os.sched_getaffinity(0))):
        raise BenchError(f"--threads {max(options.threads)} is more than the {cores} cores here")
    require(options.llama / "llama-bench", "--llama names the folder of llama.cpp's programs")
    if options.ik:
        require(options.ik / "llama-bench", "--ik names the folder of ik_llama.cpp's programs")
    if "speed" in options.part:
        require(options.build / "opscope-bandwidth", "run 'make opscope-bandwidth'")
    if {"accuracy", "f16"} & set(options.part):
        require(options.llama / "llama-perplexity", "build it with llama.cpp")
        require(options.text, "give --text 100 kB of English")
    for model in chosen_models(options):
        require(model.path(options.models), "run 'python -m bench.llama models'")


def run(options: argparse.Namespace) -> None:
    options.threads = options.threads or ([2] if options.quick else [1, 2])
    check_inputs(options)
    plugin = require(options.build / "libggml-opscope.so", "configure --with-ggml=DIR, and make")
    programs = llama_programs(options.llama, plugin, options.kernels)
    programs += ik_programs(options.ik, options.ik_flags) if options.ik else []
    found = results.resume(options.results, describe_setup(options, plugin))
    folder, threads, start = options.models, sorted(set(options.threads)), time.monotonic()
    text = contents(text_files(options.text))
    scoring = accuracy.Scoring(folder, programs, threads[-1], text, options.quick)
    bandwidth = (options.build / "opscope-bandwidth").resolve()
    for model in chosen_models(options):
        name = str(model)
        counts = [
            n for n in threads if options.again or results.speed_key(name, n) not in found.speed
        ]
        for part in options.part:
            if part == "speed" and counts:
                for one in speed.measure(
                    model, folder, programs, counts, options.rounds, bandwidth
                ):
                    found.speed[results.speed_key(name, one.threads)] = one
            elif part == "accuracy" and (options.again or name not in found.accuracy):
                found.accuracy[name] = scoring.measure(model, from_f16=False)
            elif part == "f16" and (options.again or name not in found.f16):
                found.f16[name] = scoring.measure(model, from_f16=True)
            elif part == "load" and (options.again or name not in found.load):
                found.load[name] = loading.measure(model, folder, programs, threads[-1])
            else:
                continue
            found.save(options.results)
            print(f"{time.monotonic() - start:4.0f} s  {model}: {part}", file=sys.stderr)


def report(options: argparse.Namespace) -> None:
    text = tables.render(results.read(options.results))
    if options.write:
        page = tables.spliced(options.write.read_text(encoding="utf-8"), text)
        options.write.write_text(page, encoding="utf-8")
    else:
        print(text, end="")


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    try:
        options.command(options)
    except (BenchError, OSError) as error:
        print(f"bench.llama: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    # Unwinding kills the stopped llama-benches, which would otherwise stay.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
