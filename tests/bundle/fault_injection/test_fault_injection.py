"""Full disks, signals, missing tools and races leave no half-written file or stray process."""

import contextlib
import errno
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from campaign import RandomKills, fault_settings, race_on_a_cache, race_on_a_folder
from sandbox import Sandbox, build_shim, integer_matrix, live_processes, wait_for_exit, wait_until
from support.gpus import needs_cuda
from support.helpers import BUILD, SOURCE, decode, needs_x86_64, run, snapshot, tool
from support.lavapipe import needs_vulkan


@pytest.fixture(scope="module")
def warm_sandbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    created = Sandbox(folder, build_shim(folder))
    created.generate("--lock", created.lock)
    return created


@pytest.fixture
def sandbox(warm_sandbox):
    """A warm cache, and a bundle and lock file of other weights than the present ones."""
    shutil.copytree(warm_sandbox.disk, "disk")
    created = Sandbox(".", warm_sandbox.shim)
    created.change_weights()
    created.before = snapshot(created.out)
    yield created
    for process in created.launched:  # which a failed test may have left stopped or waiting
        process.kill()


def assert_outputs_unchanged(sandbox):
    assert not sandbox.leftovers()
    assert snapshot(sandbox.out) == sandbox.before


def fake_program(name, script):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
    Path("bin", name).chmod(0o755)
    return Path("bin", name).resolve()


def hanging_archiver():
    """An environment in which a run stops for good with its bundle half made."""
    return {"PATH": f"{fake_program('ar', 'exec sleep 600').parent}:{os.environ['PATH']}"}


def await_child(process, name):
    return wait_until(
        lambda: [pid for pid, command in live_processes(process.pid).items() if name in command]
    )[0]


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGHUP),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGKILL),
    ],
)
def test_a_signal_leaves_no_folder_and_no_process(sandbox, send, number):
    # Only SIGKILL may need the child that clears up.
    process = sandbox.start(env=hanging_archiver(), alone=int(number != signal.SIGKILL))
    await_child(process, "sleep")
    assert "exe" in live_processes(process.pid).values()  # the worker
    assert sandbox.leftovers()
    send(process.pid, number)
    assert wait_for_exit(process) == (-number, "")
    assert_outputs_unchanged(sandbox)


def test_what_the_run_cannot_remove_goes_once_it_has_ended(sandbox):
    busy = {"calls": "delete", "from": 1, "error": errno.EBUSY}
    process = sandbox.start(env=hanging_archiver(), **busy)
    await_child(process, "sleep")
    process.terminate()
    assert wait_for_exit(process)[0] == -signal.SIGTERM
    assert sandbox.injected()
    assert_outputs_unchanged(sandbox)


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="qemu-user is not installed")
@needs_x86_64
def test_the_emulator_dies_with_the_run(sandbox):
    script = f'[ "$1" = --version ] && exec {shutil.which("qemu-aarch64")} "$1"; exec sleep 600'
    folder = fake_program("qemu-aarch64", script).parent
    process = sandbox.start("--arch", "neon", env={"PATH": f"{folder}:{os.environ['PATH']}"})
    await_child(process, "sleep")
    process.kill()
    wait_for_exit(process)
    assert_outputs_unchanged(sandbox)


@pytest.mark.parametrize("victim", ["run", "compiler"])
def test_a_killed_compiler_does_not_reject_a_kernel(sandbox, victim):
    process = sandbox.start(env={"OPSCOPE_CLANG": fake_program("clang", "exec sleep 600")})
    searches = snapshot(sandbox.cache / "searches")
    await_child(process, "sleep")
    if victim == "run":
        process.kill()
    while process.poll() is None:
        for pid in (pid for pid, name in live_processes(process.pid).items() if name == "sleep"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    status, stderr = wait_for_exit(process)
    assert (status, "ended by a signal" in stderr) == ((-9, False), (4, True))[victim != "run"]
    assert snapshot(sandbox.cache / "searches") == searches
    assert_outputs_unchanged(sandbox)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_that_is_told_to_stop_does_not_reject_a_kernel(sandbox, number):
    process = sandbox.start("--effort", "exhaustive", "--time-limit", "600")
    worker = await_child(process, "exe")
    os.kill(worker, number)
    status, stderr = wait_for_exit(process)
    assert (status, "rejected" in stderr) == (4, False), stderr
    assert_outputs_unchanged(sandbox)


def test_the_next_run_cleans_up_after_dead_runs_but_not_live_ones(sandbox):
    living = sandbox.start(env=hanging_archiver())
    sleeper = await_child(living, "sleep")
    in_use = sandbox.leftovers()
    dead = sandbox.start(env=hanging_archiver(), alone=1)
    await_child(dead, "sleep")
    dead.kill()
    wait_for_exit(dead)
    assert len(sandbox.leftovers()) == 2
    mine = sandbox.out / ".opscope-partial-notes"
    mine.write_text("not named as a run names them")
    sandbox.generate()
    assert set(sandbox.leftovers()) == {*in_use, mine}
    assert any(in_use[0].rglob("weights.opw"))
    mine.unlink()
    os.kill(sleeper, signal.SIGKILL)
    assert wait_for_exit(living)[0] == 4
    assert not sandbox.leftovers()


def test_a_run_whose_folder_is_taken_away_publishes_nothing(sandbox):
    stop = {"paths": "*/include/*", "from": 1, "signal": signal.SIGSTOP}
    process = sandbox.start(**stop)
    os.waitpid(process.pid, os.WUNTRACED)
    (taken,) = sandbox.leftovers()
    shutil.rmtree(taken)
    (taken / "new/include").mkdir(parents=True)
    process.send_signal(signal.SIGCONT)
    status, stderr = wait_for_exit(process)
    assert (status, "was removed while" in stderr) == (4, True), stderr
    assert_outputs_unchanged(sandbox)


def test_a_file_that_is_being_written_is_not_cleaned_up(sandbox):
    stop = {"paths": "*/choices/*", "calls": "write", "from": 1, "signal": signal.SIGSTOP}
    process = sandbox.start(nfs=1, **stop)
    os.waitpid(process.pid, os.WUNTRACED)
    (partial,) = sandbox.cache.glob("choices/.*")
    tool("cache", "list", "--cache-dir", sandbox.cache)
    assert partial.exists()
    process.kill()
    wait_for_exit(process)
    # Without locks, only age can tell.
    listing = (BUILD / "opscope-cache", "list")
    no_locks = {"calls": "flock", "from": 1, "error": errno.ENOLCK}
    assert wait_for_exit(sandbox.launch(*listing, **no_locks))[0] == 0
    assert partial.exists()
    os.utime(partial, (0, 0))
    assert wait_for_exit(sandbox.launch(*listing, **no_locks))[0] == 0
    assert not partial.exists()
    sandbox.generate(nfs=1, **no_locks)
    assert not sandbox.leftovers()


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "nfs"),
    [("SIGTERM", 0), ("SIGTERM", 1), ("SIGKILL", 0), ("power", 1), ("ENOSPC", 0), ("ENOSPC", 1)],
)
def test_a_fault_at_every_call(warm_sandbox, kind, nfs):
    """With weights alone, a run goes through the cache, staging, the swap and a report quickly."""
    sandbox = Sandbox(".", warm_sandbox.shim)
    job = ("--weights-only", "--markdown", sandbox.out / "report.md")
    sandbox.generate(*job)
    fault = {
        "SIGTERM": {"signal": signal.SIGTERM, "alone": 1},
        "SIGKILL": {"signal": signal.SIGKILL},
        "power": {"signal": signal.SIGKILL, "alone": 1},
        "ENOSPC": {"error": errno.ENOSPC},
    }[kind]
    calls = "create write close mkdir name move" + ("" if kind == "ENOSPC" else " flock")
    for call_number in range(1, 100):
        before, report = snapshot(sandbox.bundle), (sandbox.out / "report.md").read_text()
        sandbox.change_weights()
        status, stderr = wait_for_exit(
            sandbox.start(*job, nfs=nfs, calls=calls, **fault, **{"from": call_number})
        )
        if not (injected := sandbox.injected()):
            break
        if kind != "ENOSPC":
            assert status == -fault["signal"], stderr
        elif status or injected != [injected[0]] or not injected[0].startswith("close"):  # the last
            assert (status in (2, 4), "No space left on device" in stderr) == (True, True)
        now = (sandbox.out / "report.md").read_text()
        assert now.count("\n") == report.count("\n") or "Failed" in now, injected
        # Where the earlier bundle could not be put back at once, it must not have been deleted.
        if not sandbox.bundle.exists() or sandbox.leftovers():
            has_folder = any(path.is_dir() for path in sandbox.leftovers())
            assert (
                kind == "power"
                or (kind == "SIGKILL" and not has_folder)
                or has_old_bundle_aside(sandbox)
            )
            sandbox.generate(*job, "--format", "int2", "--max-error", "0", status=1)
            (sandbox.out / "report.md").write_text(report)
        assert not sandbox.leftovers(), injected
        if snapshot(sandbox.bundle) != before:
            assert snapshot(sandbox.bundle).keys() == before.keys(), injected
            np.testing.assert_array_equal(decode(bundle=sandbox.bundle), sandbox.weights)
    assert status == 0
    assert call_number > 20


def has_old_bundle_aside(sandbox):
    return any(sandbox.out.glob(".*/old/weights.opw"))


def test_a_really_full_disk(sandbox):
    """A tmpfs that only these runs see, and that has more room each time, until it is enough."""
    script = """
        mount -t tmpfs -o mode=0700 none disk || exit 77
        cp -a before/. disk
        used=$(df -k --output=used disk | tail -1)
        for room in 0 4 8 100 400 $ROOMS 100000; do
            mount -o remount,size=$((used + room))k disk
            "$@" 2>>complaints && break
            echo "$?" >>statuses
            diff -r before/out disk/out >&2 || exit 1
        done
        cp -a disk after
    """
    shutil.copytree("disk", "before")
    size = sum(-(-len(content) // 4096) * 4 for content in snapshot(sandbox.bundle).values())
    rooms = " ".join(str(size + step) for step in range(-60, 60, 12))  # as the linkers run
    command = ("unshare", "-rm", "sh", "-c", script, "sh", *sandbox.command("--lock", sandbox.lock))
    status, stderr = wait_for_exit(sandbox.launch(*command, env={"ROOMS": rooms, "LD_PRELOAD": ""}))
    if status == 77 or stderr.startswith("unshare:"):
        pytest.skip(f"a tmpfs cannot be mounted here: {stderr}")
    assert status == 0, stderr
    statuses, complaints = Path("statuses").read_text().split(), Path("complaints").read_text()
    assert set(statuses) == {"4"}
    assert complaints.count("No space left on device") >= len(statuses) > 6
    assert re.search(r"/(ld|ar|objcopy) failed", complaints)
    shutil.rmtree("disk")
    Path("after").rename("disk")
    assert not sandbox.leftovers()
    sandbox.assert_bundle_correct()
    sandbox.assert_cache_intact()


@pytest.mark.parametrize("nfs", [0, 1])
@pytest.mark.parametrize("output", ["y.npy", "link", "w.lock", "export"])
def test_a_full_disk_spares_each_earlier_output(sandbox, output, nfs):
    (sandbox.out / "y.npy").write_text("earlier")
    Path("link").symlink_to("disk/out/y.npy")
    decoding = (BUILD / "opscope-run", sandbox.bundle, "--decode")
    exporting = (BUILD / "opscope-cache", "export", "-o", "disk/out/w.opscope")
    command = {
        "y.npy": (*decoding, "disk/out/y.npy"),
        "link": (*decoding, "link"),
        "w.lock": sandbox.command("--lock", sandbox.lock, "-o", "elsewhere"),
        "export": exporting,
    }[output]
    if output == "export":
        shutil.rmtree(sandbox.bundle)
        assert wait_for_exit(sandbox.launch(*exporting))[0] == 0
    sandbox.before = snapshot(sandbox.out)
    full = {"paths": f"{sandbox.out}/*", "from": 1, "error": errno.ENOSPC, "nfs": nfs}
    status, stderr = wait_for_exit(
        sandbox.launch(*command, calls="close" if nfs else "write", **full)
    )
    assert (status, "No space left on device" in stderr) == (4, True), stderr
    assert_outputs_unchanged(sandbox)


def test_an_output_keeps_its_link_and_its_mode_and_a_stream_is_written_in_place(sandbox):
    Path("real.npy").touch(0o640)
    Path("link").symlink_to("real.npy")
    tool("run", sandbox.bundle, "--decode", "link")
    assert Path("link").is_symlink()
    assert Path("real.npy").stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(np.load("real.npy"), integer_matrix(8, 1))
    with Path("opened").open("w+b") as opened:
        os.pwrite(opened.fileno(), b"stale" * 1000, 0)
        name = f"/dev/fd/{opened.fileno()}"
        tool("run", sandbox.bundle, "--decode", name, pass_fds=[opened.fileno()])
        assert opened.read() == Path("real.npy").read_bytes()


def test_a_read_only_cache_serves_with_one_warning(sandbox):
    entries = snapshot(sandbox.cache)
    calls = "create write mkdir name move delete"
    read_only = {"paths": f"{sandbox.cache}*", "calls": calls, "from": 1, "error": errno.EROFS}
    stderr = sandbox.generate("--cache-only", **read_only)
    assert stderr.count("Read-only file system; this run's work will not be cached") == 1
    sandbox.assert_bundle_correct()
    assert snapshot(sandbox.cache) == entries
    assert not sandbox.leftovers()


@pytest.mark.parametrize("missing", ["ld", "objcopy", "ar"])
def test_a_missing_link_tool(sandbox, missing):
    Path("bin").mkdir()
    for name in {"ld", "objcopy", "ar"} - {missing}:
        Path("bin", name).symlink_to(shutil.which(name))
    stderr = sandbox.generate(status=3, env={"PATH": Path("bin").resolve()})
    assert f"cannot find {missing} on the PATH; install binutils" in stderr
    assert_outputs_unchanged(sandbox)


def test_a_missing_or_broken_clang(sandbox):
    assert "install clang" in sandbox.generate(status=3, env={"OPSCOPE_CLANG": "/nowhere/clang"})
    # A shell would run this, which has no "#!".
    clang = fake_program("clang", "")
    clang.write_text("touch disk/tmp/through-a-shell\n")
    assert "clang does not start" in sandbox.generate(status=3, env={"OPSCOPE_CLANG": clang})
    for script in ("exit 1", '[ "$1" = -dumpversion ] && echo 9.0.1'):
        clang = fake_program("clang", script)
        assert "not a working clang" in sandbox.generate(status=3, env={"OPSCOPE_CLANG": clang})
    assert_outputs_unchanged(sandbox)


@needs_cuda
def test_a_broken_clang_is_found_before_a_gpu_is_tuned(sandbox):
    sandbox.target, searches = "cuda", snapshot(sandbox.cache / "searches")
    broken = {"OPSCOPE_CLANG": fake_program("clang", "exit 1")}
    assert "not a working clang" in sandbox.generate(status=3, env=broken)
    assert snapshot(sandbox.cache / "searches") == searches


def test_closed_streams_and_an_ignored_sigchld(sandbox):
    def close_streams():
        os.close(0)
        os.close(2)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    sandbox.change_weights()
    run(
        *sandbox.command("--cache-dir", sandbox.cache), cwd=sandbox.folder, preexec_fn=close_streams
    )
    sandbox.assert_bundle_correct()
    assert not sandbox.leftovers()


def test_an_array_replaces_nothing_that_the_run_reads(sandbox):
    np.save("x.npy", sandbox.weights)
    before = snapshot(".")
    weights = sandbox.bundle / "weights.opw"
    for arguments, stderr in (
        ((sandbox.bundle, "--decode", weights), "may hold only the bundle"),
        (
            ("other.opw", "--kernels", sandbox.bundle, "--decode", weights),
            "may hold only the bundle",
        ),
        ((weights, "--decode", weights), "the bundle also names"),
        ((sandbox.bundle, "--input", "x.npy", "--output", "./x.npy"), "--input also names"),
    ):
        assert stderr in tool("run", *arguments, status=2).stderr
    assert snapshot(".") == before


def test_a_standard_output_that_appends_keeps_its_text(sandbox):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run(sandbox.command("--markdown", "/dev/stdout"), stdout=log, check=True)
    assert Path("log").read_text().startswith("earlier\n#")


@needs_cuda
def test_a_missing_nvrtc(sandbox):
    sandbox.target = "cuda"
    assert "NVRTC" in sandbox.generate(status=3, env={"OPSCOPE_NVRTC": "/nowhere/libnvrtc.so"})
    assert_outputs_unchanged(sandbox)


@pytest.mark.parametrize("program", ["gen", "cache", "run", "probe"])
def test_no_program_can_reach_a_shell(program):
    listing = subprocess.check_output(["nm", "-Du", BUILD / f"opscope-{program}"], text=True)
    used = {line.split()[-1].partition("@")[0] for line in listing.splitlines()}
    assert "getopt_long" in used
    assert not used & {"system", "popen", "wordexp", "execlp", "execvp", "execvpe", "posix_spawnp"}


def test_twenty_races_on_an_empty_cache_with_io_errors(warm_sandbox):
    """Formats alone, which are quick. The campaign races whole runs, as test_cache.py does once."""
    sandbox, injected = Sandbox(".", warm_sandbox.shim), 0
    for _, fault in zip(range(20), fault_settings(sandbox), strict=False):
        bundles = race_on_a_cache(sandbox, "--weights-only", **fault)
        injected += len(sandbox.injected())
        assert len({(bundle / "weights.opw").read_bytes() for bundle in bundles}) == 1
        np.testing.assert_array_equal(decode(bundle=bundles[0]), sandbox.weights)
    assert injected


@pytest.mark.parametrize("error", ["EBUSY", "ENOENT", "ESTALE"])
def test_an_io_error_in_a_warm_cache_is_a_miss_or_a_warning(sandbox, error):
    fault = {"paths": f"{sandbox.cache}/[sc]*", "from": 1, "error": getattr(errno, error)}
    calls = {"EBUSY": "read move name", "ENOENT": "open create", "ESTALE": "read write"}[error]
    assert sandbox.generate(calls=calls, **fault).count("will not be cached") == 1
    sandbox.assert_bundle_correct()
    assert not sandbox.leftovers()


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "templates"),
    [
        pytest.param("cuda", "cuda", marks=needs_cuda),
        pytest.param("vulkan", "glsl", marks=needs_vulkan),
    ],
)
def test_a_gpus_search_is_missed_after_any_change_or_damage(warm_sandbox, target, templates):
    """test_cache.py has the same for the CPU."""
    sandbox = Sandbox(".", warm_sandbox.shim, target)
    sandbox.generate()
    edited = Path("edited", templates)
    shutil.copytree(SOURCE / "templates" / templates, edited, copy_function=shutil.copyfile)
    sandbox.generate("--cache-only", "--template-dir", "edited")
    with min(path for path in edited.rglob("*") if path.is_file()).open("a") as template:
        template.write("\n")
    for change in ("--template-dir edited", "--transpose", "--batch 2", "--format int4"):
        assert "the cache has no" in sandbox.generate("--cache-only", *change.split(), status=1)
    for path in sandbox.cache.glob("*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert "the cache has no" in sandbox.generate("--cache-only", status=1)
    sandbox.generate()
    sandbox.assert_bundle_correct()


@pytest.mark.parametrize("nfs", [0, 1])
def test_eight_writers_on_one_folder(sandbox, nfs):
    race_on_a_folder(sandbox, nfs=nfs)


@pytest.mark.full
def test_a_few_random_kills(warm_sandbox):
    kills = RandomKills(".", warm_sandbox.shim, ["cpu"], seed=1)
    for number in (0, 1, 4):  # by the clock, in the cache, in the publication
        kills.kill_one(number)
    assert kills.counts["killed"] == 3
