"""The second step: the programs, the example and the Python package, as a user runs them."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from .cases import CASES, MAX_SMALL_BATCH, MIN_LARGE_BATCH, Cell
from .matrices import Matrix, check_product, gaussian, write_weights
from .programs import Runner, Word, module
from .results import Json, KitError, UnavailableError
from .stages import Task
from .verify_tasks import find_vulkan_device

TOLERANCE = 0.01
UNTUNED = ("--time-limit", "0")  # the cost model's best kernel
SANITIZER_TOOLS = ("memcheck", "racecheck")
SANITIZER_FOUND_ERRORS = 99  # an exit status that opscope-run never gives


def generate(runner: Runner, n: int, k: int, *options: Word) -> Json:
    """Writes w.opscope, and the weights that it holds as decoded.npy."""
    write_weights(runner.work / "w.bin", n, k)
    report = runner.generate("--tensor", "w.bin", *options)
    runner.run(runner.program("run"), "w.opscope", "--decode", "decoded.npy")
    return report


def decoded_weights(runner: Runner) -> Matrix:
    weights: Matrix = np.load(runner.work / "decoded.npy")
    return weights


def write_input(runner: Runner, m: int) -> Matrix:
    """Writes x.npy, and returns the product that it should give."""
    weights = decoded_weights(runner)
    x = gaussian(m, weights.shape[1])
    np.save(runner.work / "x.npy", x)
    return x @ weights.T


def multiply_command(runner: Runner) -> tuple[Word, ...]:
    return runner.program("run"), "w.opscope", "--input", "x.npy", "--output", "y.npy"


def require_no_rejections(report: Json) -> None:
    """opscope-gen carries on past a wrong kernel or instruction, but the kit must not."""
    faults = [gate["instruction"] for gate in report["gates"] if gate["outcome"] == "failed"]
    for search in report["searches"]:
        faults += [
            f"{one['kernel']}: {one['rejected']}" for one in search["candidates"] if one["rejected"]
        ]
    if faults:
        raise KitError(f"{len(faults)} were rejected, the first of them {faults[0]}")


def matrix_shape(runner: Runner) -> tuple[int, int]:
    return (64, 256) if runner.is_rehearsal else (4096, 4096)


def check_programs(target: str, runner: Runner, details: Json) -> None:
    device = ("--device", find_vulkan_device(runner)) if target == "vulkan" else ()
    batches = ("--batch", "2") if runner.is_rehearsal else ()
    report = generate(runner, *matrix_shape(runner), "--target", target, *device, *batches)
    details["report"] = report
    kernels = report["tensors"][0]["kernels"]
    if any(kernel["verified"] != "device" for kernel in kernels):
        raise KitError("opscope-gen did not verify its kernels on the GPU")
    runner.report("run", "w.opscope", "--verify", *device)
    wanted = write_input(runner, 5)
    runner.run(*multiply_command(runner), *device)
    details["error"] = check_product(np.load(runner.work / "y.npy"), wanted, TOLERANCE)
    details["bench"] = runner.report("run", "w.opscope", "--bench", *device, *batches)
    require_no_rejections(report)


def toolkit_file(name: str) -> Path:
    nvcc = shutil.which("nvcc")
    roots = os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"
    for root in filter(None, roots):
        if Path(root, name).exists():
            return Path(root, name)
    raise UnavailableError(f"no CUDA toolkit has {name}; set CUDA_HOME")


def check_example(runner: Runner, details: Json) -> None:
    headers = ("-I", toolkit_file("include/cuda.h").parent, "-I", "w.opscope/include")
    options = ("--target", "cuda", "--io-type", "f32", "--bundle-name", "model", "--batch", "1")
    generate(runner, *matrix_shape(runner), *options, *UNTUNED)
    libraries = ("w.opscope/lib/libopscope-model.a", "w.opscope/lib/libopscope.a")
    runner.run("cc", runner.kit / "examples/cuda.c", *headers, *libraries, "-o", "example")
    printed = runner.run(runner.work / "example", "w.opscope/weights.opw").stdout
    wanted = decoded_weights(runner).sum(axis=1).reshape(1, -1)
    details["error"] = check_product(np.array([printed.split()], np.float32), wanted, TOLERANCE)


def check_python(runner: Runner, details: Json) -> None:
    if runner.is_rehearsal:
        raise UnavailableError("PyTorch cannot run on the simulator")
    options = ("--target", "cuda", "--format", "int4-g128", "--batch", "1,512")
    generate(runner, *matrix_shape(runner), *options, *UNTUNED)
    done = runner.run(*module("tensor_checks"), "w.opscope", "decoded.npy", "cuda")
    details["checks"] = done.stdout.splitlines()


def sanitize(cell: Cell, runner: Runner, details: Json) -> None:
    sanitizer = shutil.which("compute-sanitizer") or toolkit_file("bin/compute-sanitizer")
    options = ("--target", "cuda", *cell.case.options, "--batch", cell.batch_list)
    report = generate(runner, cell.n, cell.k, *options, *UNTUNED)
    details["kernel"] = report["tensors"][0]["kernels"][0]["kernel"]
    wanted = write_input(runner, max(cell.batches[0] - 3, 1))
    for tool in SANITIZER_TOOLS:
        flags = ("--tool", tool, "--error-exitcode", SANITIZER_FOUND_ERRORS)
        done = runner.attempt(sanitizer, *flags, *multiply_command(runner))
        lines = done.stdout.splitlines()
        summary = next((line.strip("= ") for line in lines if "SUMMARY" in line), "no summary")
        details[tool] = summary
        if "Device not supported" in done.stdout:
            raise UnavailableError("compute-sanitizer does not support this device")
        if done.returncode or summary == "no summary":
            raise KitError(f"{tool} ended with status {done.returncode}: {summary}")
        check_product(np.load(runner.work / "y.npy"), wanted, cell.case.tolerance)


def sanitized_cells(is_rehearsal: bool) -> list[Cell]:
    """A ragged shape of each case, at the sizes of M that its targets are for."""
    n, k = 1000, 2176
    cells = [
        Cell(case, n, k, (MAX_SMALL_BATCH,)) for case in CASES.values() if case.bandwidth_target
    ]
    cells += [Cell(case, n, k, (MIN_LARGE_BATCH,)) for case in CASES.values() if case.speed_target]
    cells.sort(key=lambda cell: list(CASES).index(cell.case.name))
    return [cell.shrunk() for cell in cells] if is_rehearsal else cells


def product_tasks(is_rehearsal: bool) -> list[Task]:
    return [
        Task("product/cuda", 90, partial(check_programs, "cuda")),
        Task("product/example", 20, check_example),
        Task("product/python", 30, check_python),
        *(
            Task(f"product/sanitizer/{cell}", 30, partial(sanitize, cell))
            for cell in sanitized_cells(is_rehearsal)
        ),
        Task("product/vulkan", 90, partial(check_programs, "vulkan")),
    ]
