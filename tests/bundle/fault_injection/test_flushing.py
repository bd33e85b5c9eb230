"""What replaces an output reaches the disk before it takes the name, and the name afterwards."""

import errno
import fcntl
import json
import os
import re
from pathlib import Path

import pytest
from sandbox import Scene, build_shim, finish, until
from support.helpers import BUILD, snapshot

ORDERED = "write flush name move delete"


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def scene(shim):
    """A bundle, a lock file and a report, of other weights than the present ones."""
    made = Scene(".", shim)
    made.job = ("--lock", made.lock, "--markdown", made.out / "report.md")
    made.generate(*made.job)
    (made.out / "y.npy").write_text("earlier")
    made.change_weights()
    return made


def assert_folder_was_flushed(calls, folder):
    swap = max(i for i, call in enumerate(calls) if call == f"move {folder}")
    written = max(i for i, call in enumerate(calls[:swap]) if re.match("write .*/new/", call))
    flushed = [re.fullmatch("flush .*/new/?(.*)", call) for call in calls[written:swap]]
    wanted = {"", *(str(path.relative_to(folder)) for path in folder.rglob("*"))}
    assert {match[1] for match in flushed if match} == wanted
    assert calls[swap + 1] == f"flush {folder.parent}"
    assert calls[swap + 2].startswith("delete")


def assert_file_was_flushed(calls, file):
    swap = calls.index(f"move {file}")
    write, flush = [call for call in calls[:swap] if not call.startswith("name")][-2:]
    assert write.startswith("write")
    assert flush == write.replace("write", "flush", 1)
    assert calls[swap + 1] == f"flush {file.parent}"


@pytest.mark.parametrize("nfs", [0, 1])
def test_a_run_flushes_its_outputs_and_not_its_cache(scene, nfs):
    scene.generate(*scene.job, calls=ORDERED, nfs=nfs)
    calls = scene.calls()
    assert_folder_was_flushed(calls, scene.bundle)
    assert_file_was_flushed(calls, scene.lock)
    assert_file_was_flushed(calls, scene.out / "report.md")
    assert not any(call.startswith(f"flush {scene.cache}") for call in calls)
    if nfs:  # the note of where the old bundle came from, before that is moved aside
        aside = next(i for i, call in enumerate(calls) if re.fullmatch("move .*/old", call))
        assert calls[aside - 1] == f"flush {scene.out}"
        assert_file_was_flushed(calls, Path(calls[aside].split(" ", 1)[1]).with_name("origin"))


def test_an_array_and_an_exported_library_are_flushed(scene):
    array, library = scene.out / "y.npy", scene.out / "library"
    decoding = (BUILD / "opscope-run", scene.bundle, "--decode", array)
    assert finish(scene.launch(*decoding, calls=ORDERED))[0] == 0
    assert_file_was_flushed(scene.calls(), array)
    for _ in ("new", "replaced"):
        exporting = (BUILD / "opscope-cache", "export", "-o", library)
        assert finish(scene.launch(*exporting, calls=ORDERED))[0] == 0
        assert_folder_was_flushed(scene.calls(), library)


def test_a_failed_flush_is_reported_and_spares_what_was_there(scene):
    before = snapshot(scene.out)
    broken = {"calls": "flush", "from": 1, "error": errno.EIO}
    assert "Input/output error" in scene.generate(*scene.job, status=4, **broken)
    decoding = (BUILD / "opscope-run", scene.bundle, "--decode", scene.out / "y.npy")
    status, complaint = finish(scene.launch(*decoding, **broken))
    assert (status, "Input/output error" in complaint) == (4, True)
    assert snapshot(scene.out) == before
    assert not scene.litter()

    complaint = scene.generate(status=4, paths=scene.out, **broken)
    assert "may not outlast a power failure" in complaint
    scene.assert_right()


def test_a_file_system_that_cannot_flush_will_do(scene):
    scene.generate(*scene.job, calls="flush", error=errno.EINVAL, **{"from": 1})
    assert scene.spoiled()
    scene.assert_right()


def test_a_lock_file_keeps_what_another_run_adds_meanwhile(scene):
    """The test stands for that run, which holds the folder from its reading to its writing."""
    folder = os.open(scene.out, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    process = scene.start("--lock", scene.lock, paths=scene.out, calls="flock")
    until(lambda: scene.calls() or process.poll() is not None)
    assert process.poll() is None
    scene.lock.write_text(json.dumps(json.loads(scene.lock.read_text()) | {"added": 1}))
    os.close(folder)
    assert finish(process)[0] == 0
    assert json.loads(scene.lock.read_text())["added"] == 1
