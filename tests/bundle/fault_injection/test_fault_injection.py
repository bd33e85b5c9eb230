"""Full disks, signals, missing tools and races leave no half-written file, stray or litter."""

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
from campaign import Kills, race_on_a_cache, race_on_a_folder, troubles
from sandbox import Scene, build_shim, finish, session, until, whole_numbers
from support.gpus import needs_cuda
from support.helpers import BUILD, SOURCE, decode, run, snapshot, tool
from support.lavapipe import needs_vulkan


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    made = Scene(folder, build_shim(folder))
    made.generate("--lock", made.lock)
    return made


@pytest.fixture
def scene(first):
    """A warm cache, and a bundle and lock file of other weights than the present ones."""
    shutil.copytree(first.disk, "disk")
    made = Scene(".", first.shim)
    made.change_weights()
    made.before = snapshot(made.out)
    yield made
    for process in made.launched:  # which a failed test may have left stopped or waiting
        process.kill()


def assert_undisturbed(scene):
    assert not scene.litter()
    assert snapshot(scene.out) == scene.before


def stand_in(name, script):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
    Path("bin", name).chmod(0o755)
    return Path("bin", name).resolve()


def hanging_archiver():
    """An environment in which a run stops for good with its bundle half made."""
    return {"PATH": f"{stand_in('ar', 'exec sleep 600').parent}:{os.environ['PATH']}"}


def await_child(process, name):
    return until(lambda: [pid for pid, own in session(process.pid).items() if name in own])[0]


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
def test_a_signal_leaves_no_folder_and_no_process(scene, send, number):
    # Only SIGKILL may need the child that clears up.
    process = scene.start(env=hanging_archiver(), alone=int(number != signal.SIGKILL))
    await_child(process, "sleep")
    assert "exe" in session(process.pid).values()  # the worker
    assert scene.litter()
    send(process.pid, number)
    assert finish(process) == (-number, "")
    assert_undisturbed(scene)


def test_what_the_run_cannot_remove_goes_once_it_has_ended(scene):
    busy = {"calls": "delete", "from": 1, "error": errno.EBUSY}
    process = scene.start(env=hanging_archiver(), **busy)
    await_child(process, "sleep")
    process.terminate()
    assert finish(process)[0] == -signal.SIGTERM
    assert scene.spoiled()
    assert_undisturbed(scene)


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="qemu-user is not installed")
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="NEON needs no emulator here")
def test_the_emulator_dies_with_the_run(scene):
    script = f'[ "$1" = --version ] && exec {shutil.which("qemu-aarch64")} "$1"; exec sleep 600'
    folder = stand_in("qemu-aarch64", script).parent
    process = scene.start("--arch", "neon", env={"PATH": f"{folder}:{os.environ['PATH']}"})
    await_child(process, "sleep")
    process.kill()
    finish(process)
    assert_undisturbed(scene)


@pytest.mark.parametrize("victim", ["run", "compiler"])
def test_a_killed_compiler_is_not_held_against_a_kernel(scene, victim):
    process = scene.start(env={"OPSCOPE_CLANG": stand_in("clang", "exec sleep 600")})
    searches = snapshot(scene.cache / "searches")
    await_child(process, "sleep")
    if victim == "run":
        process.kill()
    while process.poll() is None:
        for pid in (pid for pid, name in session(process.pid).items() if name == "sleep"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    status, complaint = finish(process)
    assert (status, "ended by a signal" in complaint) == ((-9, False), (4, True))[victim != "run"]
    assert snapshot(scene.cache / "searches") == searches
    assert_undisturbed(scene)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_that_is_told_to_stop_is_not_held_against_a_kernel(scene, number):
    process = scene.start("--effort", "exhaustive", "--time-limit", "600")
    worker = await_child(process, "exe")
    os.kill(worker, number)
    status, complaint = finish(process)
    assert (status, "rejected" in complaint) == (4, False), complaint
    assert_undisturbed(scene)


def test_the_next_run_sweeps_after_the_dead_and_spares_the_living(scene):
    living = scene.start(env=hanging_archiver())
    sleeper = await_child(living, "sleep")
    in_use = scene.litter()
    dead = scene.start(env=hanging_archiver(), alone=1)
    await_child(dead, "sleep")
    dead.kill()
    finish(dead)
    assert len(scene.litter()) == 2
    mine = scene.out / ".opscope-partial-notes"
    mine.write_text("not named as a run names them")
    scene.generate()
    assert set(scene.litter()) == {*in_use, mine}
    assert any(in_use[0].rglob("weights.opw"))
    mine.unlink()
    os.kill(sleeper, signal.SIGKILL)
    assert finish(living)[0] == 4
    assert not scene.litter()


def test_a_run_whose_folder_is_taken_away_publishes_nothing(scene):
    stop = {"paths": "*/include/*", "from": 1, "signal": signal.SIGSTOP}
    process = scene.start(**stop)
    os.waitpid(process.pid, os.WUNTRACED)
    (taken,) = scene.litter()
    shutil.rmtree(taken)
    (taken / "new/include").mkdir(parents=True)
    process.send_signal(signal.SIGCONT)
    status, complaint = finish(process)
    assert (status, "was removed while" in complaint) == (4, True), complaint
    assert_undisturbed(scene)


def test_a_file_that_is_being_written_is_not_swept(scene):
    stop = {"paths": "*/choices/*", "calls": "write", "from": 1, "signal": signal.SIGSTOP}
    process = scene.start(nfs=1, **stop)
    os.waitpid(process.pid, os.WUNTRACED)
    (partial,) = scene.cache.glob("choices/.*")
    tool("cache", "list", "--cache-dir", scene.cache)
    assert partial.exists()
    process.kill()
    finish(process)
    # Without locks, only age can tell.
    listing = (BUILD / "opscope-cache", "list")
    no_locks = {"calls": "flock", "from": 1, "error": errno.ENOLCK}
    assert finish(scene.launch(*listing, **no_locks))[0] == 0
    assert partial.exists()
    os.utime(partial, (0, 0))
    assert finish(scene.launch(*listing, **no_locks))[0] == 0
    assert not partial.exists()
    scene.generate(nfs=1, **no_locks)
    assert not scene.litter()


@pytest.mark.parametrize(
    ("way", "nfs"),
    [("SIGTERM", 0), ("SIGTERM", 1), ("SIGKILL", 0), ("power", 1), ("ENOSPC", 0), ("ENOSPC", 1)],
)
def test_a_mishap_at_every_call(first, way, nfs):
    """With weights alone, a run goes through the cache, staging, the swap and a report quickly."""
    scene = Scene(".", first.shim)
    job = ("--weights-only", "--markdown", scene.out / "report.md")
    scene.generate(*job)
    mishap = {
        "SIGTERM": {"signal": signal.SIGTERM, "alone": 1},
        "SIGKILL": {"signal": signal.SIGKILL},
        "power": {"signal": signal.SIGKILL, "alone": 1},
        "ENOSPC": {"error": errno.ENOSPC},
    }[way]
    calls = "create write close mkdir name move" + ("" if way == "ENOSPC" else " flock")
    for place in range(1, 100):
        before, report = snapshot(scene.bundle), (scene.out / "report.md").read_text()
        scene.change_weights()
        status, complaint = finish(
            scene.start(*job, nfs=nfs, calls=calls, **mishap, **{"from": place})
        )
        if not (spoiled := scene.spoiled()):
            break
        if way != "ENOSPC":
            assert status == -mishap["signal"], complaint
        elif status or spoiled != [spoiled[0]] or not spoiled[0].startswith("close"):  # the last
            assert (status in (2, 4), "No space left on device" in complaint) == (True, True)
        now = (scene.out / "report.md").read_text()
        assert now.count("\n") == report.count("\n") or "Failed" in now, spoiled
        # Where the earlier bundle could not be put back at once, it must not have been deleted.
        if not scene.bundle.exists() or scene.litter():
            has_folder = any(path.is_dir() for path in scene.litter())
            assert way == "power" or (way == "SIGKILL" and not has_folder) or has_aside(scene)
            scene.generate(*job, "--format", "int2", "--max-error", "0", status=1)
            (scene.out / "report.md").write_text(report)
        assert not scene.litter(), spoiled
        if snapshot(scene.bundle) != before:
            assert snapshot(scene.bundle).keys() == before.keys(), spoiled
            np.testing.assert_array_equal(decode(bundle=scene.bundle), scene.weights)
    assert status == 0
    assert place > 20


def has_aside(scene):
    return any(scene.out.glob(".*/old/weights.opw"))


def test_a_really_full_disk(scene):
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
    size = sum(-(-len(content) // 4096) * 4 for content in snapshot(scene.bundle).values())
    rooms = " ".join(str(size + step) for step in range(-60, 60, 12))  # as the linkers run
    command = ("unshare", "-rm", "sh", "-c", script, "sh", *scene.command("--lock", scene.lock))
    status, complaint = finish(scene.launch(*command, env={"ROOMS": rooms, "LD_PRELOAD": ""}))
    if status == 77 or complaint.startswith("unshare:"):
        pytest.skip(f"a tmpfs cannot be mounted here: {complaint}")
    assert status == 0, complaint
    statuses, complaints = Path("statuses").read_text().split(), Path("complaints").read_text()
    assert set(statuses) == {"4"}
    assert complaints.count("No space left on device") >= len(statuses) > 6
    assert re.search(r"/(ld|ar|objcopy) failed", complaints)
    shutil.rmtree("disk")
    Path("after").rename("disk")
    assert not scene.litter()
    scene.assert_right()
    scene.assert_entries_whole()


@pytest.mark.parametrize("nfs", [0, 1])
@pytest.mark.parametrize("output", ["y.npy", "link", "w.lock", "export"])
def test_a_full_disk_spares_each_earlier_output(scene, output, nfs):
    (scene.out / "y.npy").write_text("earlier")
    Path("link").symlink_to("disk/out/y.npy")
    decoding = (BUILD / "opscope-run", scene.bundle, "--decode")
    exporting = (BUILD / "opscope-cache", "export", "-o", "disk/out/w.opscope")
    command = {
        "y.npy": (*decoding, "disk/out/y.npy"),
        "link": (*decoding, "link"),
        "w.lock": scene.command("--lock", scene.lock, "-o", "elsewhere"),
        "export": exporting,
    }[output]
    if output == "export":
        shutil.rmtree(scene.bundle)
        assert finish(scene.launch(*exporting))[0] == 0
    scene.before = snapshot(scene.out)
    full = {"paths": f"{scene.out}/*", "from": 1, "error": errno.ENOSPC, "nfs": nfs}
    status, complaint = finish(scene.launch(*command, calls="close" if nfs else "write", **full))
    assert (status, "No space left on device" in complaint) == (4, True), complaint
    assert_undisturbed(scene)


def test_an_output_keeps_its_link_and_its_mode_and_a_stream_is_written_in_place(scene):
    Path("real.npy").touch(0o640)
    Path("link").symlink_to("real.npy")
    tool("run", scene.bundle, "--decode", "link")
    assert Path("link").is_symlink()
    assert Path("real.npy").stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(np.load("real.npy"), whole_numbers(8, 1))
    with Path("opened").open("w+b") as opened:
        os.pwrite(opened.fileno(), b"stale" * 1000, 0)
        name = f"/dev/fd/{opened.fileno()}"
        tool("run", scene.bundle, "--decode", name, pass_fds=[opened.fileno()])
        assert opened.read() == Path("real.npy").read_bytes()


def test_a_read_only_cache_serves_with_one_warning(scene):
    entries = snapshot(scene.cache)
    calls = "create write mkdir name move delete"
    read_only = {"paths": f"{scene.cache}*", "calls": calls, "from": 1, "error": errno.EROFS}
    complaint = scene.generate("--cache-only", **read_only)
    assert complaint.count("Read-only file system; this run's work will not be cached") == 1
    scene.assert_right()
    assert snapshot(scene.cache) == entries
    assert not scene.litter()


@pytest.mark.parametrize("missing", ["ld", "objcopy", "ar"])
def test_a_missing_link_tool(scene, missing):
    Path("bin").mkdir()
    for name in {"ld", "objcopy", "ar"} - {missing}:
        Path("bin", name).symlink_to(shutil.which(name))
    complaint = scene.generate(status=3, env={"PATH": Path("bin").resolve()})
    assert f"cannot find {missing} on the PATH; install binutils" in complaint
    assert_undisturbed(scene)


def test_a_missing_or_broken_clang(scene):
    assert "install clang" in scene.generate(status=3, env={"OPSCOPE_CLANG": "/nowhere/clang"})
    # A shell would run this, which has no "#!".
    clang = stand_in("clang", "")
    clang.write_text("touch disk/tmp/through-a-shell\n")
    assert "clang does not start" in scene.generate(status=3, env={"OPSCOPE_CLANG": clang})
    for script in ("exit 1", '[ "$1" = -dumpversion ] && echo 9.0.1'):
        clang = stand_in("clang", script)
        assert "not a working clang" in scene.generate(status=3, env={"OPSCOPE_CLANG": clang})
    assert_undisturbed(scene)


@needs_cuda
def test_a_broken_clang_is_found_before_a_gpu_is_tuned(scene):
    scene.target, searches = "cuda", snapshot(scene.cache / "searches")
    broken = {"OPSCOPE_CLANG": stand_in("clang", "exit 1")}
    assert "not a working clang" in scene.generate(status=3, env=broken)
    assert snapshot(scene.cache / "searches") == searches


def test_closed_streams_and_an_ignored_sigchld(scene):
    def mislead():
        os.close(0)
        os.close(2)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    scene.change_weights()
    run(*scene.command("--cache-dir", scene.cache), cwd=scene.folder, preexec_fn=mislead)
    scene.assert_right()
    assert not scene.litter()


def test_an_array_replaces_nothing_that_the_run_reads(scene):
    np.save("x.npy", scene.weights)
    before = snapshot(".")
    weights = scene.bundle / "weights.opw"
    for arguments, complaint in (
        ((scene.bundle, "--decode", weights), "may hold only the bundle"),
        (("other.opw", "--kernels", scene.bundle, "--decode", weights), "may hold only the bundle"),
        ((weights, "--decode", weights), "the bundle also names"),
        ((scene.bundle, "--input", "x.npy", "--output", "./x.npy"), "--input also names"),
    ):
        assert complaint in tool("run", *arguments, status=2).stderr
    assert snapshot(".") == before


def test_a_standard_output_that_appends_keeps_its_text(scene):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run(scene.command("--markdown", "/dev/stdout"), stdout=log, check=True)
    assert Path("log").read_text().startswith("earlier\n#")


@needs_cuda
def test_a_missing_nvrtc(scene):
    scene.target = "cuda"
    assert "NVRTC" in scene.generate(status=3, env={"OPSCOPE_NVRTC": "/nowhere/libnvrtc.so"})
    assert_undisturbed(scene)


@pytest.mark.parametrize("program", ["gen", "cache", "run", "probe"])
def test_no_program_can_reach_a_shell(program):
    listing = subprocess.check_output(["nm", "-Du", BUILD / f"opscope-{program}"], text=True)
    used = {line.split()[-1].partition("@")[0] for line in listing.splitlines()}
    assert "getopt_long" in used
    assert not used & {"system", "popen", "wordexp", "execlp", "execvp", "execvpe", "posix_spawnp"}


def test_twenty_races_on_an_empty_cache_in_trouble(first):
    """Formats alone, which are quick. The campaign races whole runs, as test_cache.py does once."""
    scene, injected = Scene(".", first.shim), 0
    for _, mishap in zip(range(20), troubles(scene), strict=False):
        bundles = race_on_a_cache(scene, "--weights-only", **mishap)
        injected += len(scene.spoiled())
        assert len({(bundle / "weights.opw").read_bytes() for bundle in bundles}) == 1
        np.testing.assert_array_equal(decode(bundle=bundles[0]), scene.weights)
    assert injected


@pytest.mark.parametrize("error", ["EBUSY", "ENOENT", "ESTALE"])
def test_trouble_with_a_warm_cache_is_a_miss_or_a_warning(scene, error):
    trouble = {"paths": f"{scene.cache}/[sc]*", "from": 1, "error": getattr(errno, error)}
    calls = {"EBUSY": "read move name", "ENOENT": "open create", "ESTALE": "read write"}[error]
    assert scene.generate(calls=calls, **trouble).count("will not be cached") == 1
    scene.assert_right()
    assert not scene.litter()


@pytest.mark.parametrize(
    ("target", "templates"),
    [
        pytest.param("cuda", "cuda", marks=needs_cuda),
        pytest.param("vulkan", "glsl", marks=needs_vulkan),
    ],
)
def test_a_gpus_search_is_missed_after_any_change_or_damage(first, target, templates):
    """test_cache.py has the same for the CPU."""
    scene = Scene(".", first.shim, target)
    scene.generate()
    edited = Path("edited", templates)
    shutil.copytree(SOURCE / "templates" / templates, edited, copy_function=shutil.copyfile)
    scene.generate("--cache-only", "--template-dir", "edited")
    with min(path for path in edited.rglob("*") if path.is_file()).open("a") as template:
        template.write("\n")
    for change in ("--template-dir edited", "--transpose", "--batch 2", "--format int4"):
        assert "the cache has no" in scene.generate("--cache-only", *change.split(), status=1)
    for path in scene.cache.glob("*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert "the cache has no" in scene.generate("--cache-only", status=1)
    scene.generate()
    scene.assert_right()


@pytest.mark.parametrize("nfs", [0, 1])
def test_eight_writers_on_one_folder(scene, nfs):
    race_on_a_folder(scene, nfs=nfs)


def test_a_few_random_kills(first):
    kills = Kills(".", first.shim, ["cpu"], seed=1)
    for number in (0, 1, 4):  # by the clock, in the cache, in the publication
        kills.kill_one(number)
    assert kills.counts["killed"] == 3
