"""What replaces an output reaches the disk before it takes the name, and the name afterwards."""

import errno
import fcntl
import json
import os
import re
from pathlib import Path

import pytest
from sandbox import Sandbox, build_shim, wait_for_exit, wait_until
from support.helpers import BUILD, snapshot

ORDERED = "write flush name move delete"


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def sandbox(shim):
    """A bundle, a lock file and a report, of other weights than the present ones."""
    created = Sandbox(".", shim)
    created.job = ("--lock", created.lock, "--markdown", created.out / "report.md")
    created.generate(*created.job)
    (created.out / "y.npy").write_text("earlier")
    created.change_weights()
    return created


def assert_folder_was_flushed(calls, folder):
    swap = max(i for i, call in enumerate(calls) if call == f"move {folder}")
    written = max(i for i, call in enumerate(calls[:swap]) if re.match("write .*/new/", call))
    flushed = [re.fullmatch("flush .*/new/?(.*)", call) for call in calls[written:swap]]
    expected = {"", *(str(path.relative_to(folder)) for path in folder.rglob("*"))}
    assert {match[1] for match in flushed if match} == expected
    assert calls[swap + 1] == f"flush {folder.parent}"
    assert calls[swap + 2].startswith("delete")


def assert_file_was_flushed(calls, file):
    swap = calls.index(f"move {file}")
    write, flush = [call for call in calls[:swap] if not call.startswith("name")][-2:]
    assert write.startswith("write")
    assert flush == write.replace("write", "flush", 1)
    assert calls[swap + 1] == f"flush {file.parent}"


@pytest.mark.parametrize("nfs", [0, 1])
def test_a_run_flushes_its_outputs_and_not_its_cache(sandbox, nfs):
    sandbox.generate(*sandbox.job, calls=ORDERED, nfs=nfs)
    calls = sandbox.calls()
    assert_folder_was_flushed(calls, sandbox.bundle)
    assert_file_was_flushed(calls, sandbox.lock)
    assert_file_was_flushed(calls, sandbox.out / "report.md")
    assert not any(call.startswith(f"flush {sandbox.cache}") for call in calls)
    if nfs:  # the note of where the old bundle came from, before that is moved aside
        aside = next(i for i, call in enumerate(calls) if re.fullmatch("move .*/old", call))
        assert calls[aside - 1] == f"flush {sandbox.out}"
        assert_file_was_flushed(calls, Path(calls[aside].split(" ", 1)[1]).with_name("origin"))


def test_an_array_and_an_exported_library_are_flushed(sandbox):
    array, library = sandbox.out / "y.npy", sandbox.out / "library"
    decoding = (BUILD / "opscope-run", sandbox.bundle, "--decode", array)
    assert wait_for_exit(sandbox.launch(*decoding, calls=ORDERED))[0] == 0
    assert_file_was_flushed(sandbox.calls(), array)
    for _ in ("new", "replaced"):
        exporting = (BUILD / "opscope-cache", "export", "-o", library)
        assert wait_for_exit(sandbox.launch(*exporting, calls=ORDERED))[0] == 0
        assert_folder_was_flushed(sandbox.calls(), library)


def test_a_failed_flush_is_reported_and_spares_what_was_there(sandbox):
    before = snapshot(sandbox.out)
    broken = {"calls": "flush", "from": 1, "error": errno.EIO}
    assert "Input/output error" in sandbox.generate(*sandbox.job, status=4, **broken)
    decoding = (BUILD / "opscope-run", sandbox.bundle, "--decode", sandbox.out / "y.npy")
    status, stderr = wait_for_exit(sandbox.launch(*decoding, **broken))
    assert (status, "Input/output error" in stderr) == (4, True)
    assert snapshot(sandbox.out) == before
    assert not sandbox.leftovers()

    stderr = sandbox.generate(status=4, paths=sandbox.out, **broken)
    assert "may not outlast a power failure" in stderr
    sandbox.assert_bundle_correct()


def test_a_file_system_that_cannot_flush_will_do(sandbox):
    sandbox.generate(*sandbox.job, calls="flush", error=errno.EINVAL, **{"from": 1})
    assert sandbox.injected()
    sandbox.assert_bundle_correct()


def test_a_lock_file_keeps_what_another_run_adds_meanwhile(sandbox):
    """The test stands for that run, which holds the folder from its reading to its writing."""
    folder = os.open(sandbox.out, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    process = sandbox.start("--lock", sandbox.lock, paths=sandbox.out, calls="flock")
    wait_until(lambda: sandbox.calls() or process.poll() is not None)
    assert process.poll() is None
    sandbox.lock.write_text(json.dumps(json.loads(sandbox.lock.read_text()) | {"added": 1}))
    os.close(folder)
    assert wait_for_exit(process)[0] == 0
    assert json.loads(sandbox.lock.read_text())["added"] == 1
