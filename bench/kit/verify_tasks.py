"""The first step: the self-tests and every format, on CUDA and then Vulkan; and the fixtures."""

import json
from collections.abc import Sequence
from functools import partial

from .programs import Runner, module, require_success
from .results import FIXTURES_FILE, Json, KitError, OutOfTimeError, UnavailableError
from .stages import Task

SHARES = 3  # between them, each family gets each of its three sizes of M
REHEARSAL_FAMILY = "int4-g128"
SECONDS_TO_FINISH = 15  # the kernels that are under way when opscope-kit's time is up


def find_vulkan_device(runner: Runner) -> int:
    devices = runner.report("gen", "--target", "vulkan", "--device", "list")["devices"]
    for device in devices:
        if device["software"] == runner.is_rehearsal:
            return int(device["number"])
    wanted = "software driver" if runner.is_rehearsal else "GPU"
    raise UnavailableError(f"Vulkan finds no {wanted}; is its loader installed?")


def verify_share(arch: str | None, share: int, runner: Runner, details: Json) -> None:
    """With no `arch`, on Vulkan."""
    options: list[str | int] = ["--share", f"{share}/{SHARES}"]
    if arch:
        options += ["--target", "cuda", "--arch", arch]
    else:
        options += ["--target", "vulkan", "--device", find_vulkan_device(runner)]
    if runner.is_rehearsal:
        options += ["--family", REHEARSAL_FAMILY]
    options += ["--time-limit", max(int(runner.seconds_left()) - SECONDS_TO_FINISH, 0)]
    report = runner.work / "report.json"
    done = runner.attempt(runner.program("kit"), *options, "-o", report)
    if report.exists():
        details |= json.loads(report.read_text())
    formats = details.get("formats", {})
    failures = [
        gate["instruction"] for gate in details.get("gates", []) if gate["outcome"] == "failed"
    ]
    failures += [f"{one['kernel']} of {one['weights']}" for one in formats.get("failures", [])]
    if failures:
        raise KitError(f"{len(failures)} failed, the first of them {failures[0]}")
    if formats.get("cut_off"):
        raise OutOfTimeError(f"{len(formats['cut_off'])} kernels were cut off")
    require_success(done)


def record_fixtures(runner: Runner, details: Json) -> None:
    """The hardware is right by definition, so a simulator that differs fails nothing here."""
    path = runner.results / FIXTURES_FILE
    refused = json.loads(runner.run(*module("fixtures"), "record", path).stdout)
    details["refused"] = refused
    replay = runner.run(*module("fixtures"), "replay", path, runner.kit / "ptxsim/libcuda.so.1")
    details["replayed"] = json.loads(replay.stdout)
    if refused:
        raise KitError(f"these did not run: {', '.join(refused)}")


def verify_tasks(architectures: Sequence[str], is_rehearsal: bool) -> list[Task]:
    """`architectures` are those that the GPU runs, best first."""
    best = architectures[0]
    # A bundle for sm_90a also has kernels for sm_90.
    chosen = [arch for arch in architectures if arch in (best, best.removesuffix("a"))]
    shares = range(1, 2 if is_rehearsal else SHARES + 1)
    return [
        Task("cuda/fixtures", 15, record_fixtures),
        *(
            Task(f"cuda/{arch}/{share}", 75, partial(verify_share, arch, share))
            for arch in chosen
            for share in shares
        ),
        *(Task(f"vulkan/{share}", 75, partial(verify_share, None, share)) for share in shares),
    ]
